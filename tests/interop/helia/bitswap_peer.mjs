// bitswap_peer.mjs serve PATH: adds a file or tree, prints its CID and our address, and serves it.
// bitswap_peer.mjs get ADDRESS CID OUT: fetches a file or tree from that peer, and prints its seconds.
// The node has Bitswap over TCP, WebSocket and relays, on loopback, and nothing else: no bootstrap
// list, router or gateway. It listens at $LISTEN, and with $RELAYS set it is a relay without limits.
import { withBitswap } from '@helia/bitswap'
import { withLibp2pLight } from '@helia/libp2p'
import { globSource, unixfs } from '@helia/unixfs'
import { circuitRelayServer, circuitRelayTransport } from '@libp2p/circuit-relay-v2'
import { identify } from '@libp2p/identify'
import { noise } from '@libp2p/noise'
import { ping } from '@libp2p/ping'
import { tcp } from '@libp2p/tcp'
import { webSockets } from '@libp2p/websockets'
import { yamux } from '@libp2p/yamux'
import { multiaddr } from '@multiformats/multiaddr'
import { createHeliaLight } from 'helia'
import { CID } from 'multiformats/cid'
import { createReadStream, createWriteStream, mkdirSync, statSync } from 'node:fs'
import { join } from 'node:path'
import { pipeline } from 'node:stream/promises'

const helia = withBitswap(withLibp2pLight(createHeliaLight(), {
    addresses: { listen: [process.env.LISTEN ?? '/ip4/127.0.0.1/tcp/0'] },
    transports: [tcp(), webSockets(), circuitRelayTransport()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: {
        identify: identify(),
        ping: ping(),
        ...process.env.RELAYS && { relay: circuitRelayServer({ reservations: { applyDefaultLimit: false } }) }
    }
}))
await helia.start()
const files = unixfs(helia)

async function add(path) {
    if (statSync(path).isFile()) return files.addByteStream(createReadStream(path))
    let root
    for await (root of files.addAll(globSource(path, '**/*'), { wrapWithDirectory: true }));
    return root.cid
}

async function save(cid, path) {
    if ((await files.stat(cid)).type !== 'directory')
        return pipeline(files.cat(cid), createWriteStream(path))
    mkdirSync(path)
    for await (const entry of files.ls(cid)) await save(entry.cid, join(path, entry.name))
}

const [command, ...operands] = process.argv.slice(2)
if (command === 'serve') {
    console.log(`${await add(operands[0])}\n${helia.libp2p.getMultiaddrs()[0]}`)
} else {
    const [address, cid, out] = operands
    await helia.libp2p.dial(multiaddr(address))
    const started = performance.now()
    await save(CID.parse(cid), out)
    console.log((performance.now() - started) / 1000)
    await helia.stop()
}
