// E2B's two packages for TypeScript, unmodified. It prints "done" if all is as it should be.
import assert from 'node:assert/strict'
import { createRequire } from 'node:module'

const require = createRequire(process.argv[2] + '/')
const { CommandExitError, Sandbox } = require('e2b')
const { Sandbox: Interpreter } = require('@e2b/code-interpreter')

const sandbox = await Sandbox.create({ envs: { WHO: 'node' }, metadata: { from: 'a b&c' } })
assert.equal((await sandbox.commands.run('echo $WHO $PWD')).stdout, 'node /home/user\n')
await assert.rejects(sandbox.commands.run('exit 3'), CommandExitError)

let notice
const noticed = new Promise((resolve) => (notice = resolve))
const watch = await sandbox.files.watchDir('/home/user', notice)
await sandbox.files.write([{ path: 'a/"é".txt', data: 'one' }, { path: 'b', data: new Blob(['two']) }])
assert.equal((await noticed).name, 'a')
await watch.stop()
assert.equal(await sandbox.files.read('a/"é".txt'), 'one')
assert.equal((await sandbox.files.getInfo('b')).size, 3)

const cat = await sandbox.commands.run('cat', { background: true, stdin: true })
await sandbox.commands.sendStdin(cat.pid, 'fed')
await sandbox.commands.closeStdin(cat.pid)
assert.equal((await cat.wait()).stdout, 'fed')

await sandbox.pause()
const [listed] = await Sandbox.list({ query: { metadata: { from: 'a b&c' } } }).nextItems()
assert.equal(listed.state, 'paused')

const interpreter = await Interpreter.connect(sandbox.sandboxId)
const ran = await interpreter.runCode('print(open("b").read()); 6 * 7')
assert.deepEqual([ran.text, ran.logs.stdout], ['42', ['two\n']])
const context = await interpreter.createCodeContext({ language: 'bash', cwd: '/tmp' })
assert.deepEqual((await interpreter.runCode('pwd', { context })).logs.stdout, ['/tmp\n'])
await interpreter.kill()
assert.equal(await sandbox.isRunning(), false)
console.log('done')
