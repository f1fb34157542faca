package failover

import (
	"cmp"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"hash/crc32"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/remote"
)

var (
	failovers = flag.Int("failovers", len(faults), "how many times to strike the leader")
	seedFlag  = flag.Uint64("seed", 0, "the seed of the faults and the load; 0 picks one")
	padding   = flag.Int("padding", 100, "the bytes of padding in each body")
)

// fault is something that hits the leader. It lasts until the others have taken over.
type fault struct {
	name         string
	inject, heal func(*node)
}

func partition(name string, in, out damage) fault {
	return fault{name, func(n *node) { n.damage(in, out) }, func(n *node) { n.damage(damage{}, damage{}) }}
}

var blackHole = damage{holdRequests: true, holdAnswers: true}

// outages leave a node its disk.
var outages = []fault{
	{"SIGKILL", (*node).kill, (*node).start},
	{"SIGSTOP", func(n *node) { n.signal(syscall.SIGSTOP) }, func(n *node) { n.signal(syscall.SIGCONT) }},
	partition("black hole", blackHole, blackHole),
	partition("resets", damage{reset: true}, damage{reset: true}),
	partition("one way: hears nothing", damage{holdRequests: true}, damage{holdAnswers: true}),
	partition("one way: cannot call", damage{}, blackHole),
}

var faults = append(slices.Clone(outages), fault{"wiped", (*node).kill, func(n *node) {
	require.NoError(n.t, os.RemoveAll(n.config.Dir))
	n.start()
	b := nodes{n}.dial(remote.Options{})
	defer b.Close()
	awaitHealth(n.t, b)
	time.Sleep(time.Second) // for it to get its vote back, which no statistic shows
}})

func TestFailovers(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	random, all := rand.New(rand.NewPCG(seed, 0)), startNodes(t, nodeConfig{}, "a", "b", "c")
	var views []*mq.Broker
	for i := range all {
		views = append(views, all[i:i+1].dial(remote.Options{}))
	}
	view := views[0]
	awaitHealth(t, view)
	l := startLoad(t, all, seed)
	defer l.record(func(h *history) { saveHistory(t, h) })

	viaSurvivor, viaAny := timings{}, timings{}
	var schedule []int
	for round := range *failovers {
		if len(schedule) == 0 {
			schedule = random.Perm(len(faults))
		}
		f := faults[schedule[0]]
		schedule = schedule[1:]
		time.Sleep(time.Duration(100+random.IntN(300)) * time.Millisecond)
		leader := awaitHealth(t, view)
		victim := slices.IndexFunc(all, func(n *node) bool { return n.config.ID == leader })
		survivor := (victim + 1 + random.IntN(2)) % len(all)
		view = views[survivor]

		f.inject(all[victim])
		injected := l.now()
		one, anyOne := l.awaitSend(all[survivor].config.ID, injected), l.awaitSend(anyNode, injected)
		await(t, "another node leads", func() error {
			stats, err := view.Stats(t.Context())
			if err == nil && stats.Cluster.Leader == leader {
				return errors.New("the old one does")
			}
			return err
		})
		t.Logf("%d at %.3fs: %s of %s; %.2fs via %s, %.2fs via any", round+1, injected.Seconds(), f.name, leader, one.Seconds(), all[survivor].config.ID, anyOne.Seconds())
		viaSurvivor.add(f.name, one)
		viaAny.add(f.name, anyOne)
		f.heal(all[victim])
	}
	t.Logf("from the fault to the next confirmed send, through a surviving node:\n%v", viaSurvivor)
	t.Logf("and for a client with all three addresses:\n%v", viaAny)

	awaitHealth(t, view)
	l.producing.stop()
	awaitDrained(t, view)
	l.consuming.stop()
	h := &l.history
	h.Copies = readCopies(t, all, readVerifiedCopy)
	for _, n := range all {
		n.close()
	}
	describe(t, h, map[string]int{})
	assertSound(t, "the cluster", h, checks)
}

func assertSound(t *testing.T, what string, h *history, checks map[string]check) {
	for name, c := range checks {
		if found := c.violations(h); len(found) > 0 {
			t.Errorf("%s breaks %s %d times, such as\n%s", what, name, len(found), strings.Join(found[:min(len(found), 5)], "\n"))
		}
	}
}

func leaderless(s mq.ShardStats) bool { return s.Leader == "" }

func awaitDrained(t *testing.T, b *mq.Broker) {
	waiting := func(s mq.TopicStats) bool { return s.Delayed+s.Half > 0 }
	drained := func() error {
		stats, err := b.Stats(t.Context())
		if stats.PendingTxs > 0 || slices.ContainsFunc(stats.Topics, waiting) || slices.ContainsFunc(stats.Cluster.Shards, leaderless) {
			return fmt.Errorf("%d transactions are pending in %+v of %+v", stats.PendingTxs, stats.Topics, stats.Cluster)
		}
		for _, s := range stats.Subscriptions {
			if s.Backlog.Ready+s.Backlog.InFlight+s.Backlog.Retrying > 0 {
				return fmt.Errorf("there is a backlog in %+v", s)
			}
		}
		return err
	}
	await(t, "all is consumed", func() error { return cmp.Or(drained(), drained()) }) // A message may enter a queue while it is counted.
}

// readCopies gives the followers a while to apply the last commits.
func readCopies(t *testing.T, all nodes, read func(*testing.T, *mq.Broker) replica) []replica {
	var own []*mq.Broker
	for i := range all {
		own = append(own, all[i:i+1].dial(remote.Options{Stale: true}))
	}
	for deadline := time.Now().Add(waitLimit / 4); ; time.Sleep(100 * time.Millisecond) {
		var h history
		for _, b := range own {
			h.Copies = append(h.Copies, read(t, b))
		}
		if check(copiesAgree).violations(&h) == nil || time.Now().After(deadline) {
			return h.Copies
		}
	}
}

func readCopy(t *testing.T, b *mq.Broker) (c replica) {
	stats, err := b.Stats(t.Context())
	require.NoError(t, err)
	for _, s := range stats.Topics {
		described, err := b.Topic(t.Context(), s.Name)
		require.NoError(t, err)
		for r, err := range b.Browse(t.Context(), s.Name, nil) {
			require.NoError(t, err)
			require.Equal(t, stats.Cluster.Node != "", r.Stale, "a cluster's record is from a node's own copy")
			found := record{keyOf(r.Body), r.ID, r.Group, s.Name, described.Queues[r.QueueID].Shard, r.QueueID, r.Offset, crc32.ChecksumIEEE(r.Body)}
			if s.Name == replyTopic {
				c.Replies = append(c.Replies, found)
			} else {
				c.Records = append(c.Records, found)
			}
		}
	}
	for _, records := range [][]record{c.Records, c.Replies} {
		slices.SortFunc(records, func(a, b record) int {
			return cmp.Or(cmp.Compare(a.Topic, b.Topic), a.Queue-b.Queue, cmp.Compare(a.Offset, b.Offset))
		})
	}
	return c
}

func readVerifiedCopy(t *testing.T, b *mq.Broker) replica {
	c := readCopy(t, b)
	verified, err := b.Verify(t.Context())
	c.Verified = verified
	c.VerifyError = resultOf(err).Error
	return c
}

// describe logs what the history holds beside other counts, and fails if the load has left a check without work.
func describe(t *testing.T, h *history, counts map[string]int) {
	counts["messages stored"] = len(h.Copies[0].Records)
	counts["pushes"] = len(h.Pushes)
	counts["pushes repeated"] = len(h.Pushes) - len(h.pushed())
	for _, s := range h.Sends {
		if !s.Tx {
			counts["sends "+string(s.Outcome)]++
		} else if s.Committed {
			counts["transactions committed"]++
		} else {
			counts["transactions rolled back"]++
		}
	}
	for _, p := range h.Pushes {
		counts["is the highest attempt of a push"] = max(counts["is the highest attempt of a push"], p.Attempt)
	}
	for _, l := range h.Leases {
		counts["acks "+string(l.Outcome)]++
	}
	for _, name := range slices.Sorted(maps.Keys(counts)) {
		t.Logf("%7d %s", counts[name], name)
	}
	for _, name := range []string{"sends confirmed", "transactions committed", "transactions rolled back", "acks confirmed", "pushes"} {
		assert.Positive(t, counts[name], name)
	}
}

func saveHistory(t *testing.T, h *history) {
	text, err := json.Marshal(h)
	if assert.NoError(t, err) {
		assert.NoError(t, os.WriteFile(filepath.Join(t.ArtifactDir(), "history.json"), text, 0o600))
	}
}
