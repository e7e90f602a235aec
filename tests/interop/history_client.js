// Reads a tag's history as a DCS would after its own outage, and prints it as one line of JSON.
// Arguments: the endpoint, a folder for the client's certificates, the node id, and two times in ms.
const path = require("node:path");
const { OPCUACertificateManager } = require("node-opcua-certificate-manager");
const ua = require("node-opcua-client");

const [url, folder, nodeId, ...times] = process.argv.slice(2);
const [start, end] = times.map((time) => new Date(Number(time)));
const row = (data) => [data.sourceTimestamp.getTime(), data.statusCode.value, data.value.value];

async function main() {
  const client = ua.OPCUAClient.create({
    clientCertificateManager: new OPCUACertificateManager({ rootFolder: path.resolve(folder) }),
  });
  await client.connect(url);
  const session = await client.createSession();
  const raw = [];
  let continuationPoint;
  do {
    const options = { numValuesPerNode: 5, returnBounds: false };
    const page = await session.readHistoryValue({ nodeId, continuationPoint }, start, end, options);
    raw.push(...page.historyData.dataValues.map(row));
    ({ continuationPoint } = page);
  } while (continuationPoint?.length);
  const maximum = await session.readAggregateValue({ nodeId }, start, end, ua.AggregateFunction.Maximum, 0);
  console.log(JSON.stringify({ raw, maximum: maximum.historyData.dataValues.map(row) }));
  await session.close();
  await client.disconnect();
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
