// calls.mjs MULTIADDR [TOKEN]: prints what a daemon answers to kubo-rpc-client.
import { create } from 'kubo-rpc-client'

const [url, token] = process.argv.slice(2)
const ipfs = create({ url, headers: token ? { authorization: `Bearer ${token}` } : {} })
const show = (name, value) => console.log(`${name}: ${JSON.stringify(value, (_, v) => typeof v === 'bigint' ? `${v}` : v)}`)
const bytes = async (pieces) => Buffer.concat(await Array.fromAsync(pieces))
const sorted = (items) => items.map((item) => JSON.stringify(item)).sort()
const large = Buffer.from(Array.from({ length: 200000 }, (_, i) => i).join())

show('online', await ipfs.isOnline())
show('id', Object.keys(await ipfs.id()).sort())
show('repo', (await ipfs.repo.stat()).storageMax > 0)
const file = await ipfs.add(large, { cidVersion: 1 })
show('add', file)
show('add a string', await ipfs.add('hello'))

// Out of order, and without their parents.
const entries = [{ path: 'top/z/b', content: 'b' }, { path: 'top/y y/q', content: large },
  { path: 'top/z/a', content: '' }, { path: 'top/empty' }, { path: 'other', content: 'o' }]
show('addAll', sorted(await Array.fromAsync(ipfs.addAll(entries))))
const apart = ['z/b', 'y/q', 'z/a'].map((path) => ({ path, content: path }))
show('addAll apart', sorted(await Array.fromAsync(ipfs.addAll(apart, { pin: false }))))
show('addAll apart, wrapped', sorted(await Array.fromAsync(ipfs.addAll(apart, { wrapWithDirectory: true }))))
const root = (await Array.fromAsync(ipfs.addAll(entries, { wrapWithDirectory: true }))).at(-1)
show('wrapper', root)

show('cat', (await bytes(ipfs.cat(`${root.cid}/top/y y/q`))).equals(large))
show('cat a range', `${await bytes(ipfs.cat(file.cid, { offset: 262140, length: 9 }))}`)
show('ls', await Array.fromAsync(ipfs.ls(`${root.cid}/top`)))
show('ls a file', await Array.fromAsync(ipfs.ls(`/ipfs/${root.cid}/other`)))
show('files.stat', await ipfs.files.stat(`/ipfs/${file.cid}`))
show('refs', await Array.fromAsync(ipfs.refs(root.cid)))

const block = await ipfs.block.put(Buffer.from('block'), { format: 'raw', version: 1 })
show('block', [block, `${Buffer.from(await ipfs.block.get(block))}`, await ipfs.block.stat(block)])
const node = await ipfs.dag.put({ file: file.cid, list: [1.5, 'two'] }, { pin: true })
show('dag', [node, await ipfs.dag.get(node), await ipfs.dag.resolve(`${node}/file`)])
const car = await bytes(ipfs.dag.export(node))
show('dag.import', await Array.fromAsync(ipfs.dag.import([car], { pinRoots: true })))

show('pin.add', await ipfs.pin.add(block))
show('pin.ls', sorted(await Array.fromAsync(ipfs.pin.ls({ type: 'recursive' }))))
show('pin.rm', await ipfs.pin.rm(block))
show('pin.rm again', await ipfs.pin.rm(block).catch((error) => error.message))

if (token) {
  // Kubo reports this in a trailer, which the client does not read.
  const whole = await ipfs.add(large.subarray(1), { rawLeaves: true, pin: false })
  const top = await ipfs.block.get(whole.cid)
  await Array.fromAsync(ipfs.repo.gc())
  await ipfs.block.put(top, { format: 'dag-pb', version: 0 })
  await ipfs.block.put(large.subarray(1, 262145), { format: 'raw', version: 1 })
  const outcome = await bytes(ipfs.cat(whole.cid, { searchParams: new URLSearchParams({ offline: true }) })).then(() => 'succeeded', () => 'failed')
  console.error(`a file that lacks a block: ${outcome}`)
}
