// Runs the official client's producers and consumers for a Go test. Each line of stdin is a command, and each line of
// stdout is a command's result, or a question from a listener or checker. It exits when stdin ends.
'use strict';
const readline = require('node:readline');
const { Producer, SimpleConsumer, PushConsumer, FilterExpression, ConsumeResult } = require('rocketmq-client-nodejs');

const TAG = 1, SQL = 2;
const logger = { debug() {}, info() {}, warn() {}, error() {} };
const clients = new Map(), views = new Map(), transactions = new Map(), questions = new Map();
let lastQuestion = 0;

const write = line => process.stdout.write(JSON.stringify(line) + '\n');

const describe = view => ({
  ID: view.messageId, Topic: view.topic, Body: view.body.toString(), Tag: view.tag, Keys: view.keys,
  Properties: Object.fromEntries(view.properties), Group: view.messageGroup, Attempt: view.deliveryAttempt,
  Handle: view.receiptHandle, Corrupted: view.corrupted, Priority: view.priority,
});

const ask = (Client, view) => new Promise(resolve => {
  questions.set(++lastQuestion, resolve);
  write({ Question: lastQuestion, Client, Message: describe(view) });
});

function create(Client, Kind, c) {
  const common = {
    endpoints: c.Addr, namespace: '', sslEnabled: c.TLS, logger, requestTimeout: 10000,
    sessionCredentials: c.AccessKey ? { accessKey: c.AccessKey, accessSecret: c.Secret } : undefined,
  };
  if (Kind === 'producer') {
    return new Producer({ ...common, topics: c.Topics ?? [], checker: { check: view => ask(Client, view) } });
  }
  const filter = new FilterExpression(c.Filter || '*', c.SQL ? SQL : TAG);
  const consumer = { ...common, consumerGroup: c.Group, subscriptions: new Map(c.Topics.map(topic => [topic, filter])) };
  if (Kind === 'simple') {
    return new SimpleConsumer({ ...consumer, awaitDuration: 50 });
  }
  const consume = async view => (await ask(Client, view)) ? ConsumeResult.SUCCESS : ConsumeResult.FAILURE;
  return new PushConsumer({ ...consumer, messageListener: { consume } });
}

async function send(producer, m, transaction) {
  const receipt = await producer.send({
    topic: m.Topic, body: Buffer.from(m.Body), tag: m.Tag || undefined, keys: m.Keys ?? [], messageGroup: m.Group || undefined,
    properties: new Map(Object.entries(m.Properties ?? {})), delay: m.Delay / 1e6 || undefined, priority: m.Priority || undefined,
  }, transaction);
  return { ID: receipt.messageId, RecallHandle: receipt.recallHandle };
}

const operations = {
  async start(_, { Client, Kind, Config }) {
    const client = create(Client, Kind, Config);
    await client.startup();
    clients.set(Client, client);
    return client.clientId;
  },
  async shutdown(client, { Client }) {
    clients.delete(Client);
    await client?.shutdown();
  },
  answer(_, { Question, Answer }) {
    questions.get(Question)(Answer);
    questions.delete(Question);
  },
  send: (producer, { Message }) => send(producer, Message),
  async prepare(producer, { Message }) {
    const transaction = producer.beginTransaction(), receipt = await send(producer, Message, transaction);
    transactions.set(receipt.ID, transaction);
    return receipt;
  },
  commit: (_, { Handle }) => transactions.get(Handle).commit(),
  rollback: (_, { Handle }) => transactions.get(Handle).rollback(),
  recall: async (producer, { Message, Handle }) => (await producer.recallMessage(Message.Topic, Handle)).messageId,
  async receive(consumer, { Max, Invisible }) {
    const received = await consumer.receive(Max, Invisible / 1e6);
    received.forEach(view => views.set(view.receiptHandle, view));
    return received.map(describe);
  },
  ack: (consumer, { Handle }) => consumer.ack(views.get(Handle)),
  change: (consumer, { Handle, Invisible }) => consumer.changeInvisibleDuration(views.get(Handle), Invisible / 1e6),
};

const causes = err => err ? [`${err.message}${err.code ? ` (code ${err.code})` : ''}`, ...causes(err.cause)] : [];

readline.createInterface({ input: process.stdin }).on('close', () => process.exit()).on('line', async line => {
  const command = JSON.parse(line);
  try {
    write({ Call: command.Call, Result: await operations[command.Op](clients.get(command.Client), command) });
  } catch (err) {
    write({ Call: command.Call, Error: causes(err).join(': ') });
  }
});

// A client that has shut down no longer listens to its Telemetry stream, which throws if the gateway then goes first.
process.on('uncaughtException', err => {
  if (!err.metadata) throw err;
});
