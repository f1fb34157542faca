package format

import (
	"encoding/json"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"testing/fstest"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/engine"
)

// The broker's life, in virtual time. It is killed twice. Opening moves what the first run wrote to tables and blob
// files, so the second run's is only in the write-ahead log.
const (
	secondRun = time.Hour
	reopened  = secondRun + 10*time.Minute
	long      = 4 * time.Hour // a lease, backoff or delay that outlasts all that
	drained   = 10 * time.Hour
)

const keptFile = "kept.json"

// A scene is one kind of state, in topics of its own. Its functions may be nil.
type scene struct {
	since         int        // the first version whose fixture has it, if that is not 1
	first, second func(*rig) // write it, in the two runs
	reopened      func(*rig) // checks it, and lets go of what would never be delivered
	// drains has all that each "group topic" is still to get, in order.
	drains  map[string][]string
	drained func(*rig)
}

var scenes = []scene{
	fields, routing, foreign, configuration, filters, delayed, half, sendMarks,
	leased, blocked, held, dead, groupMarks, traced, crashed, pulled, broadcast, paused, aside,
	discarded, replayed, refiltered, rolling, failing, absent, broadcastOnly, thinned,
}

func scenesOf(version int) []scene {
	return slices.DeleteFunc(slices.Clone(scenes), func(s scene) bool { return s.since > version })
}

// counts is what Verify finds in the broker of each version, once it is open.
var counts = map[int]mq.Verification{
	1: {Topics: 27, ConsumerGroups: 19, Subscriptions: 23, PendingTxs: 2, Messages: 57, Delayed: 2, Half: 3, Unfinished: 17, Marks: 8},
	2: {Topics: 37, ConsumerGroups: 27, Subscriptions: 30, PendingTxs: 2, Messages: 76, Delayed: 2, Half: 3, Unfinished: 21, Marks: 8},
}

func (r *rig) play(version int, step func(scene) func(*rig)) {
	for _, s := range scenesOf(version) {
		if f := step(s); f != nil {
			f(r)
		}
	}
}

func writeBroker(t *testing.T) fs.FS {
	var files fstest.MapFS
	k := newKept()
	run := func(start, end time.Duration, step func(scene) func(*rig)) {
		dir := unpack(t, files)
		synctest.Test(t, func(t *testing.T) {
			sleepUntil(start)
			openRig(t, dir, k).play(engine.FormatVersion, step)
			sleepUntil(end)
			files = capture(t, dir)
		})
	}
	run(0, secondRun, func(s scene) func(*rig) { return s.first })
	run(secondRun, secondRun+10*time.Second, func(s scene) func(*rig) { return s.second }) // a delete is flushed after 15 s
	notes, err := json.MarshalIndent(k, "", "\t")
	require.NoError(t, err)
	files[keptFile] = &fstest.MapFile{Data: notes, Mode: 0o644}
	return files
}

func TestBroker(t *testing.T) {
	eachVersion(t, "broker", writeBroker(t), func(t *testing.T, files fs.FS) { checkBroker(t, versionOf(t, files), files) })
}

// unpackBroker copies a broker's own files to a new directory.
func unpackBroker(t *testing.T, files fs.FS) (dir string, k kept) {
	dir = unpack(t, files)
	notes, err := fs.ReadFile(files, keptFile)
	require.NoError(t, errors.Join(err, os.Remove(filepath.Join(dir, keptFile))))
	require.NoError(t, json.Unmarshal(notes, &k))
	return dir, k
}

// checkBroker checks the scenes that a version has written.
func checkBroker(t *testing.T, version int, files fs.FS) {
	dir, k := unpackBroker(t, files)
	synctest.Test(t, func(t *testing.T) {
		sleepUntil(reopened)
		r := openRig(t, dir, k)
		synctest.Wait()
		got := must(r.Verify(r.ctx))(r)
		got.Entries, got.Bytes = 0, 0 // a migration may change these
		require.Equal(t, counts[version], got)
		r.play(version, func(s scene) func(*rig) { return s.reopened })

		sleepUntil(drained)
		want := map[string][]string{}
		for _, s := range scenesOf(version) {
			maps.Copy(want, s.drains)
		}
		require.Equal(t, want, r.drainAll())
		r.play(version, func(s scene) func(*rig) { return s.drained })
		r.requireNothingLeft()
	})
}

// drainAll drains each subscription that is not a pull consumer's, as it is stored.
func (r *rig) drainAll() map[string][]string {
	all, stats := map[string][]string{}, must(r.Stats(r.ctx))(r)
	for _, g := range must(r.ConsumerGroups(r.ctx))(r) {
		if slices.ContainsFunc(stats.Subscriptions, func(s mq.SubscriptionStats) bool { return s.ConsumerGroup == g.Name && s.Pull }) {
			continue
		}
		for _, sub := range g.Subscriptions {
			all[g.Name+" "+sub.Topic] = r.drain(g.Name, sub)
		}
	}
	return all
}

func (r *rig) requireNothingLeft() {
	v := must(r.Verify(r.ctx))(r)
	require.Zero(r, v.Delayed+v.Half+v.Unfinished, "%+v", v)
	for _, s := range must(r.Stats(r.ctx))(r).Subscriptions {
		require.Zero(r, s.Backlog, "%s %s", s.ConsumerGroup, s.Topic)
	}
}

func (r *rig) statsOf(group string) mq.SubscriptionStats {
	all := must(r.Stats(r.ctx))(r).Subscriptions
	i := slices.IndexFunc(all, func(s mq.SubscriptionStats) bool { return s.ConsumerGroup == group })
	require.GreaterOrEqual(r, i, 0, group)
	return all[i]
}
