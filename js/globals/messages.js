// `MessageChannel`, with a browser's listeners and Node's.
(host) => {
  'use strict';

  class MessagePort {
    #other;
    #emit = host.makeEmitter(this, 'port', ['message'], () => this.start());
    #listeners = [];
    #onmessage = null;
    // Messages wait here until the port is started.
    #early = [];
    #closed = false;

    static join(first, second) {
      [first.#other, second.#other] = [second, first];
    }

    get onmessage() { return this.#onmessage; }
    set onmessage(listener) {
      this.#onmessage = listener;
      this.start();
    }

    addEventListener(type, listener) {
      if (type !== 'message') throw host.unavailable(`A port's event '${type}'`);
      if (!this.#listeners.includes(listener)) this.#listeners = [...this.#listeners, listener];
      if (host.profile !== 'browser') this.start();
    }

    removeEventListener(type, listener) {
      this.#listeners = this.#listeners.filter((each) => each !== listener);
    }

    postMessage(message, transfer = []) {
      if ((transfer.transfer ?? transfer).length > 0) throw host.unavailable('A transfer list');
      if (!this.#closed) this.#other.#receive(host.clone(message));
    }

    start() {
      const early = this.#early ?? [];
      this.#early = null;
      for (const data of early) this.#receive(data);
    }

    close() { this.#closed = true; }
    // A port never keeps the loop running.
    ref() {}
    unref() {}

    #receive(data) {
      if (this.#early) return void this.#early.push(data);
      host.post(() => {
        if (this.#closed) return;
        const event = { type: 'message', data, target: this };
        for (const listener of [this.#onmessage, ...this.#listeners]) listener?.call(this, event);
        this.#emit('message', data);
      });
    }
  }

  globalThis.MessageChannel = class MessageChannel {
    port1 = new MessagePort();
    port2 = new MessagePort();

    constructor() {
      MessagePort.join(this.port1, this.port2);
    }
  };
}
