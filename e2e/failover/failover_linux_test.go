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

var faults = []fault{
	{"SIGKILL", (*node).kill, (*node).start},
	{"SIGSTOP", func(n *node) { n.signal(syscall.SIGSTOP) }, func(n *node) { n.signal(syscall.SIGCONT) }},
	partition("black hole", blackHole, blackHole),
	partition("resets", damage{reset: true}, damage{reset: true}),
	partition("one way: hears nothing", damage{holdRequests: true}, damage{holdAnswers: true}),
	partition("one way: cannot call", damage{}, blackHole),
	{"wiped", (*node).kill, func(n *node) {
		require.NoError(n.t, os.RemoveAll(n.config.Dir))
		n.start()
		b := nodes{n}.dial(remote.Options{})
		defer b.Close()
		awaitHealth(n.t, b)
		time.Sleep(time.Second) // for it to get its vote back, which no statistic shows
	}},
}

func TestFailovers(t *testing.T) {
	seed := cmp.Or(*seedFlag, rand.Uint64())
	t.Logf("-seed %d", seed)
	random, all := rand.New(rand.NewPCG(seed, 0)), startNodes(t)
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
	h.Copies = readCopies(t, all)
	for _, n := range all {
		n.close()
	}
	describe(t, h)
	for name, c := range checks {
		if found := c.violations(h); len(found) > 0 {
			t.Errorf("%s: %d violations, such as\n%s", name, len(found), strings.Join(found[:min(len(found), 5)], "\n"))
		}
	}
}

func awaitDrained(t *testing.T, b *mq.Broker) {
	await(t, "all is consumed", func() error {
		stats, err := b.Stats(t.Context())
		if err == nil && (stats.PendingTxs > 0 || slices.ContainsFunc(stats.Topics, func(s mq.TopicStats) bool { return s.Delayed > 0 })) {
			return fmt.Errorf("%+v", stats)
		}
		for _, group := range []string{simpleGroup, pushGroup} {
			backlog, failure := b.Backlog(t.Context(), group, topic)
			err = cmp.Or(err, failure)
			if backlog.Ready+backlog.InFlight+backlog.Retrying > 0 {
				return fmt.Errorf("group %s has %+v", group, backlog)
			}
		}
		return err
	})
}

// readCopies gives the followers a while to apply the last commits.
func readCopies(t *testing.T, all nodes) []replica {
	var own []*mq.Broker
	for i := range all {
		own = append(own, all[i:i+1].dial(remote.Options{Stale: true}))
	}
	for deadline := time.Now().Add(waitLimit / 4); ; time.Sleep(100 * time.Millisecond) {
		var h history
		for _, b := range own {
			h.Copies = append(h.Copies, readCopy(t, b))
		}
		if check(copiesAgree).violations(&h) == nil || time.Now().After(deadline) {
			return h.Copies
		}
	}
}

func readCopy(t *testing.T, b *mq.Broker) (c replica) {
	for r, err := range b.Browse(t.Context(), topic, nil) {
		require.NoError(t, err)
		require.True(t, r.Stale, "the record is from the node's own copy")
		c.Records = append(c.Records, record{keyOf(r.Body), r.ID, r.Group, r.QueueID, r.Offset, crc32.ChecksumIEEE(r.Body)})
	}
	slices.SortFunc(c.Records, func(a, b record) int { return cmp.Or(a.Queue-b.Queue, cmp.Compare(a.Offset, b.Offset)) })
	verified, err := b.Verify(t.Context())
	c.Verified = verified
	c.VerifyError = resultOf(err).Error
	return c
}

// describe logs what the history holds, and fails if the load has left a check without work.
func describe(t *testing.T, h *history) {
	counts := map[string]int{"messages stored": len(h.Copies[0].Records), "pushes": len(h.Pushes), "pushes repeated": len(h.Pushes) - len(h.pushed())}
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
