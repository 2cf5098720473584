// Runs kinesalite on loopback, corrected where it is laxer than Kinesis or differs from it.
const crypto = require('node:crypto')
const { promisify, callbackify } = require('node:util')
const db = require('kinesalite/db')

// Kinesis may return fewer shards than asked for. Small pages make every caller page.
const SHARDS_PER_PAGE = 2

function correct(action, corrected) {
  const path = require.resolve(`kinesalite/actions/${action}`)
  const original = promisify(require(path))
  require.cache[path].exports = callbackify((store, request) =>
    corrected(request, (changed) => original(store, changed), store))
}

function positionOf(iterator) {
  const cipher = crypto.createDecipheriv('aes-256-cbc', db.ITERATOR_PWD_KEY, db.ITERATOR_PWD_IV)
  const sealed = Buffer.from(iterator, 'base64').subarray(8)
  const [, stream, shard, sequence] =
    Buffer.concat([cipher.update(sealed), cipher.final()]).toString().split('/')
  return { stream, shard, sequence }
}

correct('getRecords', async (request, getRecords, store) => {
  const page = await getRecords(request)
  if (!page.NextShardIterator) return page

  // After an empty page kinesalite jumps to the present, past a record that is being put.
  if (page.Records.length === 0) {
    const { stream, shard, sequence } = positionOf(request.ShardIterator)
    const { Shards } = await promisify(store.getStream)(stream)
    if (!Shards.find((each) => each.ShardId === shard).SequenceNumberRange.EndingSequenceNumber) {
      page.NextShardIterator = db.createShardIterator(stream, shard, sequence)
    }
  }

  // kinesalite says that every page of an open shard is caught up.
  const [unread] = (await getRecords({ ShardIterator: page.NextShardIterator, Limit: 1 })).Records
  if (unread) {
    const waited = Date.now() - unread.ApproximateArrivalTimestamp * 1000
    page.MillisBehindLatest = Math.max(1, Math.round(waited))
  }
  return page
})

// kinesalite never answers AT_TIMESTAMP when no record is that new.
correct('getShardIterator', async (request, getShardIterator, store) => {
  const isPast = request.Timestamp != null && request.Timestamp * 1000 <= Date.now()
  if (request.ShardIteratorType !== 'AT_TIMESTAMP' || !isPast) return getShardIterator(request)

  const { StreamName, ShardId } = request
  const oldest = await getShardIterator({ StreamName, ShardId, ShardIteratorType: 'TRIM_HORIZON' })
  const { shardIx } = db.resolveShardId(ShardId)
  const range = { gt: db.shardIxToHex(shardIx), lt: db.shardIxToHex(shardIx + 1) }
  let lastEarlier
  await new Promise((resolve, reject) => {
    let reached = false
    store.getStreamDb(StreamName).createReadStream(range)
      .on('data', ({ key, value }) => {
        reached ||= value.ApproximateArrivalTimestamp >= request.Timestamp
        if (!reached) lastEarlier = key.split('/')[1]
      })
      .on('end', resolve)
      .on('error', reject)
  })
  if (!lastEarlier) return oldest
  const after = { ShardIteratorType: 'AFTER_SEQUENCE_NUMBER', StartingSequenceNumber: lastEarlier }
  return getShardIterator({ StreamName, ShardId, ...after })
})

// kinesalite does not page.
correct('listShards', async (request, listShards) => {
  const resumed = request.NextToken && !request.StreamName
  const query = resumed ? JSON.parse(Buffer.from(request.NextToken, 'base64')) : request
  const { Shards } = await listShards(query)
  const page = { Shards: Shards.slice(0, Math.min(request.MaxResults ?? Infinity, SHARDS_PER_PAGE)) }
  if (page.Shards.length < Shards.length) {
    const next = { StreamName: query.StreamName, ExclusiveStartShardId: page.Shards.at(-1).ShardId }
    page.NextToken = Buffer.from(JSON.stringify(next)).toString('base64')
  }
  return page
})

// kinesalite is older than on-demand streams.
correct('describeStreamSummary', async (request, describe) => {
  const reply = await describe(request)
  reply.StreamDescriptionSummary.StreamModeDetails = { StreamMode: 'PROVISIONED' }
  return reply
})

const delays = { createStreamMs: 20, deleteStreamMs: 20, updateStreamMs: 20 }
require('kinesalite')({ ...delays, shardLimit: 500 }).listen(Number(process.argv[2]), '127.0.0.1')
