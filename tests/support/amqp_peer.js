// As much of Service Bus as the SDK needs to send, schedule, receive, settle and dead-letter.
// It has no lock expiry, duplicate detection, filters or sign-in.
//
// The argument maps each name that can be sent to onto the queues that get a copy.
// Commands come on stdin, one a line, and each is answered with the port.
"use strict";
const crypto = require("crypto");
const readline = require("readline");
const rhea = require("rhea");

const BATCH_FORMAT = 0x80013700;
const MAX_BYTES = 256 * 1024;
const MAX_DELIVERIES = 10;
const DEAD = "/$deadletterqueue";

const routes = JSON.parse(process.argv[2]);
const queues = new Map(
  Object.values(routes).flat().flatMap((name) => [[name, []], [name + DEAD, []]]),
);
const consumers = new Map(); // link -> {name, locked: delivery -> message, sent}
const sockets = new Set();
let server;
let port = 0;
let sequence = 0;

const container = rhea.create_container({ autoaccept: false, treat_modified_as_released: false });
container.sasl_server_mechanisms.enable_anonymous();
container.sasl_server_mechanisms.MSSBCBS = () => ({ outcome: true, start() {} });

const entity = (terminus) => terminus.address.replace(/^\w+:\/\/[^/]+\//, "").toLowerCase();

function attach(link, name, exists) {
  link.set_source(link.source);
  link.set_target(link.target);
  Object.assign(link.local.attach, {
    snd_settle_mode: link.snd_settle_mode,
    rcv_settle_mode: link.rcv_settle_mode,
    max_message_size: MAX_BYTES,
  });
  if (name !== "$cbs" && !exists) {
    link.close({ condition: "amqp:not-found", description: `There is no entity ${name}` });
  }
}

function deliver() {
  for (const [link, consumer] of consumers) {
    const queue = queues.get(consumer.name);
    // rhea spends credit only when it writes the frame, so count what it has been given.
    while (queue.length && consumer.sent < link.delivery_count + link.credit) {
      const message = queue.shift();
      message.message_annotations["x-opt-locked-until"] = new Date(Date.now() + 60000);
      consumer.locked.set(link.send(message, crypto.randomBytes(16)), message);
      consumer.sent += 1;
    }
  }
}

function deadLetter(name, message, properties) {
  message.application_properties = { ...message.application_properties, ...properties };
  queues.get(name + DEAD).push(message);
}

function release(ended) {
  for (const [link, consumer] of consumers) {
    if (!ended(link)) continue;
    queues.get(consumer.name).unshift(...consumer.locked.values());
    consumers.delete(link);
  }
  deliver();
}

function onSettled(outcome, act) {
  container.on(outcome, ({ sender, delivery }) => {
    const consumer = consumers.get(sender);
    const message = consumer?.locked.get(delivery);
    if (!message) return;
    consumer.locked.delete(delivery);
    act(consumer.name, message, delivery.remote_state);
    // The SDK waits to hear its own outcome back.
    delivery.update(true, rhea.message[outcome]({}).described());
    deliver();
  });
}

onSettled("accepted", () => {});
onSettled("rejected", (name, message, state) => deadLetter(name, message, state.error.info));
onSettled("modified", (name, message, state) => {
  if (state.delivery_failed) message.delivery_count += 1;
  if (message.delivery_count < MAX_DELIVERIES) queues.get(name).unshift(message);
  else deadLetter(name, message, { DeadLetterReason: "MaxDeliveryCountExceeded" });
});

container.on("receiver_open", ({ receiver }) => {
  const name = entity(receiver.target);
  attach(receiver, name, name in routes);
});

container.on("sender_open", ({ sender }) => {
  const name = entity(sender.source);
  attach(sender, name, queues.has(name));
  if (queues.has(name)) consumers.set(sender, { name, locked: new Map(), sent: 0 });
});

container.on("message", ({ connection, receiver, delivery, message, format }) => {
  const name = entity(receiver.target);
  if ((format === BATCH_FORMAT ? message : rhea.message.encode(message)).length > MAX_BYTES) {
    const error = { condition: "amqp:link:message-size-exceeded", description: "Too large" };
    delivery.update(true, rhea.message.rejected({ error }).described());
    return;
  }
  delivery.update(true, rhea.message.accepted().described());
  if (name === "$cbs") {
    connection.find_sender((link) => entity(link.source) === name).send({
      correlation_id: message.message_id,
      application_properties: { "status-code": rhea.types.wrap_int(200) },
    });
    return;
  }
  const parts =
    format === BATCH_FORMAT
      ? [rhea.message.decode(message).body.content].flat().map(rhea.message.decode)
      : [message];
  for (const part of parts) {
    for (const queue of routes[name]) {
      const message_annotations = { "x-opt-sequence-number": rhea.types.wrap_long(++sequence) };
      const enqueue = () => queues.get(queue).push({ ...part, message_annotations, delivery_count: 0 });
      const wait = part.message_annotations?.["x-opt-scheduled-enqueue-time"] - Date.now();
      if (wait > 0) setTimeout(() => enqueue() && deliver(), wait);
      else enqueue();
    }
  }
  deliver();
});

container.on("sendable", () => setImmediate(deliver));
container.on("sender_draining", ({ sender }) => {
  // A drain can cross a delivery, and rhea would then count a negative credit down for ever.
  sender.credit = Math.max(0, sender.credit);
  sender.set_drained(true);
});
container.on("sender_close", ({ sender }) => release((link) => link === sender));
for (const event of ["connection_close", "disconnected"]) {
  container.on(event, ({ connection }) => release((link) => link.connection === connection));
}
container.on("error", (error) => console.error(error.message));

const commands = {
  start(done) {
    server = container.listen({ host: "127.0.0.1", port, tcp_no_delay: true });
    server.on("connection", (socket) => {
      sockets.add(socket);
      socket.on("close", () => sockets.delete(socket));
    });
    server.on("listening", () => {
      port = server.address().port;
      done();
    });
  },
  stop(done) {
    server.close(done);
    for (const socket of sockets) socket.destroy();
    release(() => true);
  },
};

readline
  .createInterface({ input: process.stdin })
  .on("line", (command) => commands[command](() => console.log(port)))
  .on("close", () => process.exit());
