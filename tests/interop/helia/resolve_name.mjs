// resolve_name.mjs ADDRESS NAME: resolves an IPNS name through the LAN DHT that the peer is in, and
// prints its value. The node has no bootstrap list, router or gateway.
import { ipns } from '@helia/ipns'
import { withLibp2pLight } from '@helia/libp2p'
import { identify } from '@libp2p/identify'
import { kadDHT, passthroughMapper } from '@libp2p/kad-dht'
import { noise } from '@libp2p/noise'
import { ping } from '@libp2p/ping'
import { tcp } from '@libp2p/tcp'
import { yamux } from '@libp2p/yamux'
import { multiaddr } from '@multiformats/multiaddr'
import { createHeliaLight } from 'helia'
import { base36 } from 'multiformats/bases/base36'
import { CID } from 'multiformats/cid'

const [address, name] = process.argv.slice(2)
const helia = withLibp2pLight(createHeliaLight(), {
    transports: [tcp()],
    connectionEncrypters: [noise()],
    streamMuxers: [yamux()],
    services: {
        identify: identify(),
        ping: ping(),
        dht: kadDHT({ protocol: '/ipfs/lan/kad/1.0.0', peerInfoMapper: passthroughMapper, clientMode: true })
    }
})
await helia.start()
const names = ipns(helia)
await helia.libp2p.dial(multiaddr(address))
for await (const result of names.resolve(CID.parse(name.replace('/ipns/', ''), base36).multihash))
    console.log(result.value)
await helia.stop()
