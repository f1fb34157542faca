package cli_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/cli"
)

type shardStatus struct {
	ID               int
	Leader           string
	Members          []string
	Joining, Leaving string
}

// shardedCluster is nodes that a test serves, and a shell that knows their addresses.
type shardedCluster struct {
	shell
	root, flags string
	urls        map[string]string
	stops       map[string]func()
}

// serveSharded returns once each shard is at rest, and each node holds one.
func serveSharded(t *testing.T, shards int, ids ...string) *shardedCluster {
	var peers []string
	for _, id := range ids {
		peers = append(peers, id+"="+freeAddr())
	}
	c := &shardedCluster{
		shell: shell{T: t, env: map[string]string{}}, root: t.TempDir(), flags: " --peers " + strings.Join(peers, ","),
		urls: map[string]string{}, stops: map[string]func(){},
	}
	for _, id := range ids {
		c.start(id, fmt.Sprint(" --shards ", shards))
	}
	require.Eventually(t, func() bool {
		status, holders := c.shards(), map[string]bool{}
		for _, s := range status {
			if s.Leader == "" || s.Joining+s.Leaving != "" || len(s.Members) != min(len(ids), 3) {
				return false
			}
			for _, id := range s.Members {
				holders[id] = true
			}
		}
		return len(status) == shards && len(holders) == len(ids)
	}, time.Minute, 20*time.Millisecond)
	return c
}

func (c *shardedCluster) dir(id string) string { return filepath.Join(c.root, id) }

func (c *shardedCluster) start(id, flags string) {
	c.urls[id], c.stops[id] = c.serve("--election-timeout 200ms --node " + id + " --dir " + c.dir(id) + c.flags + flags)
	c.env["POCKETMQ_ADDR"] = strings.TrimSuffix(c.urls[id]+","+c.env["POCKETMQ_ADDR"], ",")
}

func (c *shardedCluster) shards() []shardStatus {
	var status struct{ Shards []shardStatus }
	_ = json.Unmarshal([]byte(c.pipe("", "cluster status --json").out), &status) // Without an answer, there are none.
	return status.Shards
}

func pageOf(url string) string {
	res, err := http.Get(url)
	if err != nil {
		panic(err)
	}
	defer res.Body.Close()
	return string(must(io.ReadAll(res.Body)))
}

func TestAShardLosesItsQuorumAndRecovers(t *testing.T) {
	t.Parallel()
	ids := []string{"a", "b", "c", "d"}
	c := serveSharded(t, 2, ids...)
	c.ok("topics create orders --shards 2 --queues 1")
	c.ok("send orders one")
	require.Regexp(t, `\nSHARD +LEADER +MEMBERS +MOVING +TOPICS +SIZE\n0 +\w +\w,\w,\w +- +1 `, c.ok("cluster status"))
	require.Contains(t, c.ok("stats"), "4 members, 2 shards")

	// Shard 0 keeps two of its members, and shard 1 only one.
	shards := c.shards()
	only := slices.IndexFunc(ids, func(id string) bool { return !slices.Contains(shards[1].Members, id) })
	survivor := shards[1].Members[slices.IndexFunc(shards[1].Members, func(id string) bool { return slices.Contains(shards[0].Members, id) })]
	lost := slices.DeleteFunc(slices.Clone(shards[1].Members), func(id string) bool { return id == survivor })
	for _, id := range lost {
		c.stops[id]()
	}
	c.env["POCKETMQ_ADDR"] = c.urls[survivor] + "," + c.urls[ids[only]]
	c.await(`{"id":1,"leader":""`, "cluster status --json --stale --addr "+c.urls[survivor])

	lines := []string{"cluster status", "stats --json", "topics show orders", "export orders", "cluster status --stale --addr " + c.urls[survivor]}
	results := make([]result, len(lines))
	var series, overview string
	var all sync.WaitGroup // Each of these waits for the shard.
	for i, line := range lines {
		all.Go(func() { results[i] = c.pipe("", line) })
	}
	all.Go(func() { series = pageOf(c.urls[survivor] + "/metrics") })
	all.Go(func() { overview = pageOf(c.urls[survivor] + "/") })
	all.Wait()
	require.Regexp(t, `\npocketmq_cluster_missing_shards\{.*\} 1\n`, series)
	require.Contains(t, overview, "they lack all that lies on shard 1")
	status, stats, topic, export, stale := results[0], results[1], results[2], results[3], results[4]
	require.Equal(t, 5, status.code, status.err)
	require.Contains(t, status.err, "no leader for shard 1;")
	require.Regexp(t, `\n1 +- +\w,\w,\w +- +unknown +unknown\n`, status.out)
	require.Contains(t, stats.err, "the figures are incomplete")
	require.Contains(t, stats.out, `"missingShards":[1]}`)
	require.Contains(t, topic.err, "the figures are incomplete")
	require.Regexp(t, `\n\d +unknown +unknown +1\n`, topic.out)
	require.Equal(t, 5, export.code, export.err)
	require.Regexp(t, `LOG END ON `+survivor+`\n.*\n1 .* term \d+, index [1-9]\d*\n`, stale.out)

	recovery := "cluster recover --node " + survivor + " --dir " + c.dir(survivor) + c.flags
	c.fails(4, "stop the node", recovery+" --shard 1")
	c.stops[survivor]()
	c.fails(2, "--shard", recovery)
	c.fails(11, "only member of shard 1", recovery+" --shard 1")
	c.fails(2, "does not hold shard 5", recovery+" --shard 5 --yes")
	c.ok(recovery + " --shard 1 --yes")
	c.start(survivor, "")
	c.await(`{"id":1,"leader":"`+survivor+`"`, "cluster status --json")
	require.Equal(t, []string{"one"}, bodies(c.ok("export orders")))
}

func TestRemovingWaitsForTheMoves(t *testing.T) {
	t.Parallel()
	c := serveSharded(t, 2, "a", "b", "c", "d")
	c.stops["a"]()
	c.fails(2, "only some of its shards", "stats --dir "+c.dir("a"))
	c.fails(2, "only some of its shards", "serve --listen 127.0.0.1:0 --dir "+c.dir("a"))
	c.start("a", "")
	c.await(`"id":"a","addr"`, "cluster status --json")
	require.Eventually(t, func() bool { return !strings.Contains(c.pipe("", "cluster status --json").out, `"reachable":false`) }, time.Minute, 20*time.Millisecond)

	c.ok("cluster remove d --yes")
	c.stops["d"]()
	shards := c.shards()
	require.Len(t, shards, 2)
	for _, s := range shards {
		require.Equal(t, []string{"a", "b", "c"}, s.Members)
	}
}

func TestCommandsSeeOneTopicOnSeveralShards(t *testing.T) {
	t.Parallel()
	c := serveSharded(t, 3, "a")
	c.ok("topics create orders --queues 1")
	c.ok("topics update orders --shards 3")
	c.fails(2, "--shards cannot be lowered", "topics update orders --shards 2")
	require.Regexp(t, `Queues: +1 on each shard\nShards: +3, on shards 0, 1, 2\n`, c.ok("topics show orders"))

	ctx, stop := context.WithCancel(t.Context())
	lines, ended := make(chan string, 100), make(chan result, 1)
	c.ok("send orders first")
	go func() {
		ended <- c.exec(ctx, cli.Process{Stdout: writerFunc(func(p []byte) (int, error) {
			lines <- string(p)
			return len(p), nil
		})}, "tail orders --follow --json")
	}()
	want, followed := []string{"first"}, bodies(<-lines)
	for n := range 12 {
		want = append(want, fmt.Sprint("m", n))
		c.ok(fmt.Sprintf("send orders m%d --message-group g%d", n, n))
	}
	for len(followed) < len(want) {
		select {
		case line := <-lines:
			followed = append(followed, bodies(line)...)
		case r := <-ended:
			require.Fail(t, r.err)
		}
	}
	stop()
	require.Zero(t, (<-ended).code)
	require.ElementsMatch(t, want, followed)

	backup, again, salvaged := filepath.Join(c.root, "backup"), filepath.Join(c.root, "again"), filepath.Join(c.root, "salvaged")
	c.ok("backup " + backup)
	c.ok("backup " + again + " --dir " + backup)
	require.Contains(t, c.ok("salvage "+again+" "+salvaged), "Nothing is known to be missing")
	c.stops["a"]()
	ofNode := filepath.Join(c.root, "of-node")
	require.Contains(t, c.ok("salvage "+c.dir("a")+" "+ofNode), "from different moments")
	for _, dir := range []string{backup, salvaged, ofNode} {
		require.Contains(t, c.ok("verify --dir "+dir), "1 topic, 0 groups, 13 messages")
		require.Regexp(t, `ON SHARDS\norders .* 13 .* 0,1,2\n`, c.ok("topics list --dir "+dir))
		require.Contains(t, c.ok("topics show orders --json --dir "+dir), `"shard":2}`)
		require.ElementsMatch(t, want, bodies(c.ok("export orders --dir "+dir)))
	}

	url, _ := c.serve("--yes --node b --peers b=" + freeAddr() + " --dir " + salvaged)
	c.await(`{"id":2,"leader":"b"`, "cluster status --json --addr "+url)
	require.ElementsMatch(t, want, bodies(c.ok("export orders --addr "+url)))

	second := filepath.Join(backup, "shards", "2")
	require.NoError(t, os.RemoveAll(second))
	c.fails(2, "lacks shard 2", "salvage "+backup+" "+filepath.Join(c.root, "partial"))
	require.NoError(t, os.Mkdir(second, 0o700))
	require.Contains(t, c.ok("salvage "+backup+" "+filepath.Join(c.root, "partial")), "Shard 2: Missing: the whole shard")
}

func TestOneShardIsNotShown(t *testing.T) {
	t.Parallel()
	s := shell{T: t}
	url, _ := s.serve("--node a --dir " + t.TempDir() + " --peers a=" + freeAddr())
	s.env = map[string]string{"POCKETMQ_ADDR": url}
	s.await("led by a", "stats")
	s.ok("topics create orders")
	for _, line := range []string{"cluster status", "stats", "topics list", "topics show orders"} {
		require.NotContains(t, strings.ToLower(s.ok(line)+s.ok(line+" --json")), "shard", line)
	}
}
