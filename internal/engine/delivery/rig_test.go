package delivery

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/clock"
	"github.com/pocketmq/mq/internal/engine/audit"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/engine/postings"
	"github.com/pocketmq/mq/internal/engine/topiclog"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/mqtype"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

const (
	topicID, groupID, subscriptionID keys.ID = 1, 2, 3
	// epoch is the time at which a script starts.
	epoch = int64(1000 * time.Hour)
)

// rig is a State with a log and a journal of its own, on a store in memory. It is the State's Host, and holds the
// journal's lock except while it commits or loads.
type rig struct {
	t       *testing.T
	mu      sync.Mutex
	store   *memstore.Store
	journal *journal.Journal
	log     *topiclog.Log
	cache   *topiclog.Cache
	index   *postings.Index
	limits  *Limits
	state   *State

	// These outlast a restart.
	policy           Policy
	rate, tenantRate float64
	concurrency      int
	now              int64
	diskFull         bool
	cacheBytes       int64
	runs, calls      uint64
	serial, resets   uint64
	names            []string           // by sequence number
	leases           map[string][]Lease // all that each message has had
	out              strings.Builder    // of the running command
}

func newRig(t *testing.T) *rig {
	r := &rig{t: t, now: epoch, cacheBytes: 1 << 30, leases: map[string][]Lease{}}
	r.policy = Policy{
		Group: groupID, GroupName: "billing", Filters: filter.Set{{}}, Order: mqtype.OrderByGroup,
		MaxAttempts: 3, Backoff: []time.Duration{time.Second, 10 * time.Second},
	}
	r.open(memstore.New())
	r.journal.Start()
	r.state.Begin(0, nil)
	t.Cleanup(r.close)
	return r
}

func (r *rig) open(store *memstore.Store) {
	r.mu.Lock()
	r.runs++
	r.store = store
	shared := &Shared{Clock: new(clock.History), Token: r.runs << 32, Serial: &r.serial}
	r.journal = journal.New(store, &r.mu, journal.Config{Confirm: storage.Synced, SyncInterval: time.Hour, Seal: shared.Save})
	shared.Journal = r.journal
	shared.Marks = marks.Open(r.journal, shared.Clock, marks.Config{})
	r.cache = topiclog.NewCache(r.cacheBytes)
	r.log = topiclog.New(r.journal, r.cache, topicID, 1, cursorOnly{r: r})
	r.log.Load()
	r.index = postings.New(r.journal, r.log, topicID, postings.Sizes{Block: 8, Groups: 4}, func() uint64 { return r.state.Cursor() })
	r.index.Load()
	r.limits = new(Limits)
	r.limits.Configure(r.rate, r.tenantRate, r.concurrency)
	env := Env{Shared: shared, Log: r.log, Index: r.index, Limits: r.limits, Host: r, Traffic: new(Traffic), Resets: &r.resets}
	r.state = New(subscriptionID, r.policy, env)
}

func (r *rig) close() {
	r.unlock()
	require.NoError(r.t, r.journal.Close())
}

// reopen starts again from what has been committed, and lets resume put the loaded State to work.
func (r *rig) reopen(resume func()) {
	image := r.store.Clone()
	r.close()
	r.open(image)
	r.state.Load()
	resume()
	r.journal.Start()
}

func (r *rig) unlock() {
	r.journal.EndSection()
	r.cache.Shrink()
	r.mu.Unlock()
}

// commit stores the open batch, which has the progress record only if the State has asked for that.
func (r *rig) commit() {
	r.log.Seal()
	ticket, c := r.journal.Ticket(), r.journal.Confirm()
	r.unlock()
	err := c.Wait(context.Background())
	r.mu.Lock()
	require.NoError(r.t, err)
	r.log.Publish(ticket, true)
}

// repeat runs a step until it has no more to do, and loads what it has missed in between.
func (r *rig) repeat(step func() (more bool)) {
	for range 30_000 {
		if more := step(); !more {
			return
		}
		r.journal.Load(context.Background(), nil, r.mu.Lock, r.unlock)
	}
	r.t.Fatal("a step makes no progress")
}

// audit checks that the subscription's stored keys agree, and counts those of each table.
func (r *rig) audit() (map[keys.Table]int, error) {
	var a Audit
	var err error
	counts := map[keys.Table]int{}
	prefix := keys.Of(subscriptionID)
	require.NoError(r.t, r.store.Scan(storage.Range{Start: prefix, End: prefix.End()}, func(key, value []byte) bool {
		_, table, rest, _ := keys.Split(key)
		counts[table]++
		err = a.Visit(audit.Entry{Table: table, Key: rest, Value: value})
		return err == nil
	}))
	if err != nil {
		return counts, err
	}
	return counts, a.Finish(r.log.End().Seq)
}

func (r *rig) printf(format string, args ...any) { fmt.Fprintf(&r.out, format+"\n", args...) }

func (r *rig) Now() clock.Instant            { return clock.Instant{Steady: r.now} }
func (r *rig) HasRoom(int) bool              { return !r.diskFull }
func (r *rig) HasReceiver() bool             { return false }
func (r *rig) Replays(topiclog.Message) bool { return false }

func (r *rig) WantedOnRecord(m topiclog.Message) bool { return r.state.Takes(m) }

func (r *rig) DeadLetter(m topiclog.Message, attempts int, reason string) {
	r.printf("dead letter: %s attempts=%d reason=%q", r.names[m.Seq], attempts, reason)
}

// cursorOnly is all that a log asks of its subscribers, unless it is told to apply its retention.
type cursorOnly struct {
	topiclog.Subscribers
	r *rig
}

func (c cursorOnly) Cursor() uint64 { return c.r.state.Cursor() }
