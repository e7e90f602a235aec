// A bare gateway in Node.js: `node baseline_node.js PLAN.json FOLDER`. It polls, evaluates the same
// model and publishes the same five tags, with no quality rules and with totals in memory only.
const fs = require("node:fs");
const Modbus = require("modbus-serial");
const ua = require("node-opcua");

const plan = JSON.parse(fs.readFileSync(process.argv[2]));
const { sigma, offset, support_vectors: vectors } = plan.svr;
const [xs, ys] = [0, 1].map((i) => Float64Array.from(vectors, (vector) => vector[i] / sigma[i]));
const weights = Float64Array.from(vectors, (vector) => vector[2]);

function polynomial(coefficients, x) {
  let sum = 0;
  for (const coefficient of coefficients) sum = sum * x + coefficient;
  return sum;
}

function density(temperature) {
  const x = temperature / sigma[0];
  const y = Math.exp(polynomial(plan.log_vapour_pressure, temperature)) / sigma[1];
  let sum = offset + polynomial(plan.quadratic, temperature);
  for (let i = 0; i < weights.length; i++) {
    sum += weights[i] * Math.exp(-0.5 * ((x - xs[i]) ** 2 + (y - ys[i]) ** 2));
  }
  return sum;
}

// As rhogate does.
const densities = new Map();
function rememberedDensity(temperature) {
  let rho = densities.get(temperature);
  if (rho === undefined) {
    if (densities.size === 4096) densities.clear();
    densities.set(temperature, (rho = density(temperature)));
  }
  return rho;
}

// Filling in an empty Variant skips the checks and conversions of its constructor.
function publish(node, value, stamp) {
  const variant = new ua.Variant(null);
  variant.dataType = ua.DataType.Double;
  variant.value = value;
  node.setValueFromSource(variant, ua.StatusCodes.Good, stamp);
}

// Callbacks cost less than promises. No timeout is set, which spares a timer for each request.
async function poll(port, meters) {
  const bus = new Modbus();
  await bus.connectTCP("127.0.0.1", { port });
  let index = 0;
  let flow, stamp;

  const askFlow = () => bus.writeFC4(2 * index + 1, 0, 2, takeFlow);

  function takeFlow(error, reply) {
    if (error) throw error;
    flow = reply.buffer.readFloatBE();
    stamp = new Date();
    if (plan.float_temperature) bus.writeFC3(2 * index + 2, 10, 2, takeTemperature);
    else bus.writeFC3(2 * index + 2, 0, 1, takeTemperature);
  }

  function takeTemperature(error, reply) {
    if (error) throw error;
    const meter = meters[index];
    index = (index + 1) % meters.length;
    if (index) askFlow();
    else setTimeout(askFlow, plan.period_ms - (Date.now() % plan.period_ms) + 1);
    const { buffer } = reply;
    const temperature = plan.float_temperature ? buffer.readFloatBE() : buffer.readInt16BE() / 100;
    const rho = rememberedDensity(temperature);
    meter.total += (flow * rho * plan.period_ms) / 3.6e6;
    const { nodes } = meter;
    publish(nodes[0], flow * rho, stamp);
    publish(nodes[1], flow, stamp);
    publish(nodes[2], temperature, stamp);
    publish(nodes[3], rho, stamp);
    publish(nodes[4], meter.total, stamp);
  }

  askFlow();
}

async function main() {
  const server = new ua.OPCUAServer({
    host: "127.0.0.1",
    hostname: "127.0.0.1",
    port: plan.port,
    serverCertificateManager: new ua.OPCUACertificateManager({
      rootFolder: process.argv[3],
      automaticallyAcceptUnknownCertificate: true,
    }),
    serverCapabilities: { maxMonitoredItemsPerSubscription: 1e6, maxMonitoredItems: 1e6 },
  });
  await server.initialize();
  const space = server.engine.addressSpace;
  const namespace = space.registerNamespace("urn:baseline");
  const folder = namespace.addFolder(space.rootFolder.objects, { browseName: "Meters" });
  const addMeter = (name) => {
    const componentOf = namespace.addObject({ organizedBy: folder, browseName: name });
    const addTag = (tag) =>
      namespace.addVariable({
        componentOf,
        nodeId: `s=${name}.${tag}`,
        browseName: tag,
        dataType: "Double",
        minimumSamplingInterval: 0,
      });
    return { total: 0, nodes: plan.tags.map(addTag) };
  };
  const buses = plan.buses.map(({ port, meters }) => [port, meters.map(addMeter)]);
  await server.start();
  await Promise.all(buses.map((bus) => poll(...bus)));
}

main();
