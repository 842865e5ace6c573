package kafkasource

import (
	"bytes"
	"cmp"
	"context"
	"slices"
	"sync"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"github.com/oxbowstream/oxbow/internal/kafkatopic"
)

const (
	// aheadBytes is divided among the partitions that are being read. One is fetched for while it has less than its share
	// waiting, and is then asked for another share.
	aheadBytes         = 32 << 20
	minShare, maxShare = 32 << 10, 1 << 20
	// longPoll is how long a broker holds a request, and so how long a partition that has just caught up waits to join it.
	longPoll = 250 * time.Millisecond
	// fruitlessPause keeps requests that bring nothing from spinning.
	fruitlessPause = 50 * time.Millisecond
)

// fetcher fetches for all of a source's readers, with two requests in flight to each broker. One waits for records in
// the partitions that are caught up. The other is answered at once, so that a backlog never queues behind that wait.
type fetcher struct {
	topic string
	// A broker serves a connection's requests in turn, so the waiting ones have a client of their own.
	prompt, patient *kgo.Client
	ctx             context.Context
	cancel          context.CancelFunc
	running         sync.WaitGroup

	mu    sync.Mutex
	feeds []*feed
	bells map[route]bell
	// replies counts the chunks handed out.
	replies int64
}

type route struct {
	node    int32
	patient bool
}

type bell chan struct{}

func (b bell) ring() {
	select {
	case b <- struct{}{}:
	default:
	}
}

// feed is one reader's subscription. The fetcher's mu guards what changes.
type feed struct {
	topicID   [16]byte
	partition int32
	leader    kafkatopic.Leader
	ready     bell

	offset          int64
	atTip, inFlight bool
	// servedAt orders a request, since a full reply leaves out the partitions that come last.
	servedAt int64
	voids    voids
	queue    []*chunk
	queued   int
	// err follows the queue, and ends the feed.
	err error
}

func newFetcher(client *kgo.Client, topic string) (*fetcher, error) {
	patient, err := kafkatopic.Clone(client)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithCancel(context.Background())
	return &fetcher{topic: topic, prompt: client, patient: patient, ctx: ctx, cancel: cancel, bells: map[route]bell{}}, nil
}

func (f *fetcher) close() {
	f.cancel()
	f.running.Wait()
	f.patient.Close()
}

func (f *fetcher) add(d *feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeds = append(f.feeds, d)
	f.wake(d)
}

func (f *fetcher) remove(d *feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.feeds = slices.DeleteFunc(f.feeds, func(other *feed) bool { return other == d })
}

// take returns a feed's next chunk, or its error, or neither.
func (f *fetcher) take(d *feed) (*chunk, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if len(d.queue) == 0 {
		return nil, d.err
	}
	c, wasFull := d.queue[0], d.queued >= f.share()
	d.queue[0], d.queue, d.queued = nil, d.queue[1:], d.queued-len(c.RecordBatches)
	if wasFull && !d.inFlight {
		d.atTip = false // Records have had time to gather.
	}
	f.wake(d)
	return c, nil
}

func (f *fetcher) share() int { return min(max(aheadBytes/max(1, len(f.feeds)), minShare), maxShare) }

// wake tells a feed's route to look at it. The caller holds mu.
func (f *fetcher) wake(d *feed) {
	r := route{d.leader.Node, d.atTip}
	if f.bells[r] == nil {
		b := make(bell, 1)
		f.bells[r] = b
		f.running.Go(func() { f.serve(r, b) })
	}
	f.bells[r].ring()
}

func (f *fetcher) serve(r route, b bell) {
	client := f.prompt
	if r.patient {
		client = f.patient
	}
	for f.ctx.Err() == nil {
		request, feeds := f.plan(r)
		if len(feeds) == 0 {
			select {
			case <-b:
			case <-f.ctx.Done():
			}
			continue
		}
		sentAt := time.Now()
		answers, err := request.Send(f.ctx, client)
		chunks, holders := cutChunks(request, answers, sentAt)
		if f.deliver(feeds, chunks, holders, err) {
			continue
		}
		select {
		case <-time.After(fruitlessPause - time.Since(sentAt)):
		case <-f.ctx.Done():
		}
	}
}

// plan puts every feed that has room in a route's next request.
func (f *fetcher) plan(r route) (request kafkatopic.Fetch, feeds []*feed) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if request.Topic = f.topic; r.patient {
		request.Wait = longPoll
	}
	slices.SortFunc(f.feeds, func(a, b *feed) int { return cmp.Compare(a.servedAt, b.servedAt) })
	share, asked := f.share(), map[int32]bool{}
	for _, d := range f.feeds {
		switch {
		case r != route{d.leader.Node, d.atTip} || d.inFlight || d.err != nil || d.queued >= share:
		case asked[d.partition] || len(feeds) > 0 && d.topicID != request.ID:
			// A request names one topic, and a partition once. A second reader is served by the prompt route, in turn.
			d.atTip = false
			f.wake(d)
		default:
			request.ID, asked[d.partition], d.inFlight = d.topicID, true, true
			request.Add(d.partition, d.leader, d.offset, share)
			request.Wait = max(request.Wait, d.voids.wait())
			feeds = append(feeds, d)
		}
	}
	return request, feeds
}

// cutChunks returns a chunk, or nil, for each part of a request, and how many partitions were given any bytes.
func cutChunks(request kafkatopic.Fetch, answers map[int32]*kafkatopic.Fetched, sentAt time.Time) (chunks []*chunk, holders int) {
	for _, answer := range answers {
		if len(answer.RecordBatches) > 0 {
			holders++
		}
	}
	chunks = make([]*chunk, len(request.Parts))
	for i, part := range request.Parts {
		if answer := answers[part.Partition]; answer != nil {
			chunks[i] = newChunk(answer, part.FetchOffset, sentAt)
			if holders > 1 { // Otherwise one slow partition would keep the whole reply in memory.
				chunks[i].RecordBatches = bytes.Clone(chunks[i].RecordBatches)
			}
		}
	}
	return chunks, holders
}

// deliver reports whether the request got any feed further.
func (f *fetcher) deliver(feeds []*feed, chunks []*chunk, holders int, err error) (progress bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	for i, d := range feeds {
		c, wasAtTip := chunks[i], d.atTip
		if d.inFlight, d.err = false, err; c != nil {
			d.err = kafkatopic.Explain("fetch from topic "+f.topic, kerr.ErrorForCode(c.ErrorCode))
		}
		if d.err != nil {
			d.ready.ring()
			continue
		}
		if c == nil {
			continue
		}
		d.accept(c, holders == 0)
		if !c.empty() {
			f.replies++
			d.servedAt = f.replies
		}
		if progress = progress || !c.empty() || d.atTip != wasAtTip; d.atTip != wasAtTip {
			f.wake(d)
		}
	}
	return progress
}

// accept queues a chunk, unless it tells the reader nothing. void says that the whole reply had no records.
func (d *feed) accept(c *chunk, void bool) {
	if d.err = d.voids.judge(c, void); d.err != nil {
		d.ready.ring()
	}
	d.offset, d.atTip = c.next, c.caughtUp
	if c.empty() && !c.caughtUp {
		return
	}
	if last := len(d.queue) - 1; last >= 0 && d.queue[last].empty() {
		d.queue = d.queue[:last]
	}
	d.queue, d.queued = append(d.queue, c), d.queued+len(c.RecordBatches)
	d.ready.ring()
}
