// The benchmark's DCS: `node client.js PLAN.json FOLDER`. It prints a line of JSON at each stage,
// counts between two lines on its input, and ends when its input does.
const fs = require("node:fs");
const net = require("node:net");
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const ua = require("node-opcua");

const plan = JSON.parse(fs.readFileSync(process.argv[2]));
const say = (message) => console.log(JSON.stringify(message));
const now = () => (performance.timeOrigin + performance.now()) / 1000;

const isListening = () =>
  new Promise((resolve) => {
    const socket = net.connect(plan.port, "127.0.0.1", () => socket.end(() => resolve(true)));
    socket.on("error", () => resolve(false));
  });

async function main() {
  const input = readline.createInterface({ input: process.stdin })[Symbol.asyncIterator]();
  const client = ua.OPCUAClient.create({
    securityMode: plan.encrypted ? "SignAndEncrypt" : "None",
    securityPolicy: plan.encrypted ? "Basic256Sha256" : "None",
    endpointMustExist: false,
    connectionStrategy: { maxRetry: 0 },
    clientCertificateManager: new ua.OPCUACertificateManager({
      rootFolder: process.argv[3],
      automaticallyAcceptUnknownCertificate: true,
    }),
  });
  await client.clientCertificateManager.initialize();
  await client.createDefaultCertificate();
  say({ stage: "prepared" });

  const giveUp = setTimeout(() => process.exit(1), 120_000);
  while (!(await isListening())) await sleep(50);
  let session;
  while (!session) {
    try {
      await client.connect(`opc.tcp://127.0.0.1:${plan.port}`);
      session = await client.createSession();
    } catch (error) {
      await client.disconnect();
      say({ stage: "refused", error: error.message });
      await input.next();
    }
  }
  const last = { nodeId: `ns=2;s=${plan.buses.at(-1).meters.at(-1)}.MassFlow` };
  while (!(await session.read(last)).statusCode.isGood()) await sleep(20);
  clearTimeout(giveUp);
  say({ stage: "good" });

  const subscription = await session.createSubscription2({
    requestedPublishingInterval: plan.period_ms,
    requestedLifetimeCount: 6000,
    maxNotificationsPerPublish: 0,
    publishingEnabled: true,
  });
  let counts = {};
  let latencies = [];
  // By meter: when each flow that came was read.
  let flows = new Map();
  const names = plan.buses.flatMap((bus) => bus.meters);
  for (const tag of plan.tags) {
    for (let first = 0; first < names.length; first += 1000) {
      const meters = names.slice(first, first + 1000);
      const items = meters.map((meter) => ({ nodeId: `ns=2;s=${meter}.${tag}` }));
      const parameters = { samplingInterval: 0, queueSize: 10, discardOldest: true };
      const group = await subscription.monitorItems(items, parameters, ua.TimestampsToReturn.Both);
      if (group.monitoredItems.some((item) => !item.statusCode.isGood())) {
        throw new Error(`the server refused to monitor ${tag}`);
      }
      group.on("changed", (item, value) => {
        if (!value.statusCode.isGood()) return;
        counts[tag] = (counts[tag] ?? 0) + 1;
        if (tag === "VolumeFlow") {
          latencies.push(((now() - (value.value.value - 10) * 10 + 1) % 100) - 1);
          if (!flows.has(item)) flows.set(item, []);
          flows.get(item).push(value.sourceTimestamp / 1000);
        }
      });
    }
  }
  say({ stage: "subscribed" });

  await input.next();
  [counts, latencies, flows] = [{}, [], new Map()];
  await input.next();
  latencies.sort((a, b) => a - b);
  const p99 = latencies[Math.floor(latencies.length * 0.99)];
  say({ stage: "counted", counts, flows: [...flows.values()], p99 });
  await input.next();
  process.exit(0);
}

main();
