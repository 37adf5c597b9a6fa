import type { Server } from "node:http";
import {
  GatewayCloseCodes as Close,
  type GatewaySendPayload,
  GatewayOpcodes as Op,
} from "discord-api-types/v10";
import { type WebSocket, WebSocketServer } from "ws";
import type { World } from "./world.ts";

const REPLAYABLE = 10_000;
const SESSIONS = 4;

interface Session {
  sequence: number;
  frames: Map<number, string>;
  socket?: WebSocket;
}

/** The gateway: sessions that outlive their sockets, and replay what a resuming bot has missed. */
export function createGateway(heartbeatMs: number) {
  const sockets = new WebSocketServer({ noServer: true });
  const sessions = new Map<string, Session>();
  const stalled = new WeakSet<WebSocket>();
  let intentsRefused = false;

  function write(socket: WebSocket | undefined, frame: string) {
    if (socket && !stalled.has(socket)) socket.send(frame);
  }

  function signal(socket: WebSocket, op: Op, d: unknown = null) {
    write(socket, JSON.stringify({ op, d, s: null, t: null }));
  }

  function emit(session: Session, t: string, d: unknown) {
    const s = ++session.sequence;
    const frame = JSON.stringify({ op: Op.Dispatch, t, s, d });
    session.frames.set(s, frame).delete(s - REPLAYABLE);
    write(session.socket, frame);
  }

  function attach(id: string, session: Session, socket: WebSocket) {
    session.socket = socket;
    socket.on("close", (code) => {
      if (session.socket !== socket) return;
      session.socket = undefined;
      if (code === 1000 || code === 1001) sessions.delete(id);
    });
  }

  function identify(socket: WebSocket, world: World, url: string) {
    const id = world.snowflake();
    const session: Session = { sequence: 0, frames: new Map() };
    for (const [old, { socket }] of sessions) {
      if (!socket && sessions.size >= SESSIONS) sessions.delete(old);
    }
    sessions.set(id, session);
    attach(id, session, socket);
    emit(session, "READY", {
      v: 10,
      user: world.bot,
      application: { id: world.bot.id, flags: 0 },
      guilds: [{ id: world.guild, unavailable: true }],
      session_id: id,
      resume_gateway_url: url,
    });
    const rooms = [...world.rooms.values()].filter((room) => !room.recipient);
    emit(session, "GUILD_CREATE", {
      id: world.guild,
      name: "Emulated",
      roles: world.roles,
      channels: rooms.filter((room) => !room.parent).map(world.describe),
      threads: rooms.filter((room) => room.parent).map(world.describe),
    });
  }

  function resume(socket: WebSocket, id: string, after: number) {
    const session = sessions.get(id);
    if (session && after > session.sequence) return socket.close(Close.InvalidSeq, "Invalid seq");
    if (!session || after < session.sequence - REPLAYABLE) {
      return signal(socket, Op.InvalidSession, false);
    }
    attach(id, session, socket);
    for (const [sequence, frame] of session.frames) if (sequence > after) write(socket, frame);
    emit(session, "RESUMED", {});
  }

  function hear(socket: WebSocket, payload: GatewaySendPayload, world: World, url: string) {
    if (payload.op === Op.Heartbeat) return signal(socket, Op.HeartbeatAck);
    if (payload.op !== Op.Identify && payload.op !== Op.Resume) return;
    if (payload.d.token.replace(/^Bot /, "") !== world.token) {
      return socket.close(Close.AuthenticationFailed, "Authentication failed");
    }
    if (intentsRefused) return socket.close(Close.DisallowedIntents, "Disallowed intent(s)");
    if (payload.op === Op.Identify) identify(socket, world, url);
    else resume(socket, payload.d.session_id, payload.d.seq);
  }

  function each(act: (socket: WebSocket) => void) {
    for (const socket of sockets.clients) act(socket);
  }

  return {
    serve(server: Server, world: World, url: string) {
      server.on("upgrade", (request, stream, head) =>
        sockets.handleUpgrade(request, stream, head, (socket) => {
          socket.on("error", () => socket.terminate());
          socket.on("message", (data) => {
            if (stalled.has(socket)) return;
            try {
              hear(socket, JSON.parse(String(data)), world, url);
            } catch {
              socket.close(Close.DecodeError, "Error while decoding payload");
            }
          });
          signal(socket, Op.Hello, { heartbeat_interval: heartbeatMs });
        }),
      );
    },
    dispatch(type: string, data: unknown) {
      for (const session of sessions.values()) emit(session, type, data);
    },
    intentsRefused: () => intentsRefused,
    connections: () => sockets.clients.size,
    disconnect: () => each((socket) => socket.terminate()),
    stall: () => each((socket) => stalled.add(socket)),
    askToReconnect: () => each((socket) => signal(socket, Op.Reconnect)),
    expireSessions() {
      sessions.clear();
      each((socket) => socket.close(Close.SessionTimedOut, "Session timed out"));
    },
    refuseIntents() {
      intentsRefused = true;
      each((socket) => socket.close(Close.DisallowedIntents, "Disallowed intent(s)"));
    },
  };
}
