// Uses the gateway as a SCADA would, and prints what it sees as lines of JSON.
// Arguments: the endpoint, the security policy, a folder for the client's certificates,
// and the node below which it browses.
const path = require("node:path");
const { OPCUACertificateManager } = require("node-opcua-certificate-manager");
const ua = require("node-opcua-client");

const [url, policy, folder, top] = process.argv.slice(2);
const { AttributeIds } = ua;
const report = (event, details = {}) => console.log(JSON.stringify({ event, ...details }));

async function describe(session, nodeId, properties) {
  const read = async (id) => session.read({ nodeId: id, attributeId: AttributeIds.Value });
  const property = async (name) => {
    const found = properties.find((reference) => reference.browseName.name === name);
    return found && (await read(found.nodeId)).value.value;
  };
  const value = await read(nodeId);
  const range = await property("EURange");
  return {
    value: value.value.value,
    status: value.statusCode.name,
    type: ua.DataType[await session.getBuiltInDataType(nodeId)],
    stamped: Boolean(value.sourceTimestamp && value.serverTimestamp),
    unit: (await property("EngineeringUnits"))?.displayName.text ?? "",
    range: range ? [range.low, range.high] : [],
  };
}

async function findTags(session, nodeId, tags = {}) {
  const children = async (id) =>
    (await session.browse({ nodeId: id, referenceTypeId: "HierarchicalReferences", includeSubtypes: true, resultMask: 63 }))
      .references;
  for (const child of await children(nodeId)) {
    if (child.nodeId.namespace !== 2) continue;
    if (child.nodeClass === ua.NodeClass.Object) await findTags(session, child.nodeId, tags);
    if (child.nodeClass === ua.NodeClass.Variable)
      tags[child.nodeId.toString()] = await describe(session, child.nodeId, await children(child.nodeId));
  }
  return tags;
}

async function main() {
  const client = ua.OPCUAClient.create({
    applicationName: "interop",
    securityMode: policy === "None" ? "None" : "SignAndEncrypt",
    securityPolicy: ua.SecurityPolicy[policy],
    clientCertificateManager: new OPCUACertificateManager({
      rootFolder: path.resolve(folder),
      automaticallyAcceptUnknownCertificate: true,
    }),
    connectionStrategy: { initialDelay: 50, maxDelay: 200, maxRetry: 300 },
    defaultSecureTokenLifetime: 6000,
  });
  client.on("security_token_renewed", () => report("renewed"));
  await client.connect(url).catch(async () => {
    report("refused");
    await new Promise((accepted) => process.stdin.once("data", accepted));
    await client.connect(url);
  });
  const login = { type: ua.UserTokenType.UserName, userName: "ana", password: "interop password" };
  const session = await client.createSession(policy === "None" ? undefined : login);
  report("tags", { tags: await findTags(session, top) });

  const called = await session.call({
    objectId: "ns=2;s=FQ-101",
    methodId: "ns=2;s=FQ-101.SetMaintenance",
    inputArguments: [{ dataType: "Boolean", value: false }],
  });
  report("called", { status: called.statusCode.name });

  const subscription = await session.createSubscription2({
    requestedPublishingInterval: 50,
    requestedLifetimeCount: 1200,
    requestedMaxKeepAliveCount: 10,
    publishingEnabled: true,
  });
  const filter = new ua.DataChangeFilter({
    trigger: ua.DataChangeTrigger.StatusValue,
    deadbandType: ua.DeadbandType.Percent,
    deadbandValue: 10,
  });
  ua.ClientMonitoredItem.create(
    subscription,
    { nodeId: "ns=2;s=FQ-101.VolumeFlow", attributeId: AttributeIds.Value },
    { samplingInterval: 0, queueSize: 10, filter },
    ua.TimestampsToReturn.Both,
  ).on("changed", (data) => report("changed", { value: data.value.value, status: data.statusCode.name }));
}

main().catch((error) => {
  console.error(error);
  process.exit(1);
});
