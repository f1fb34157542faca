package cli_test

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/cli"
)

func freeAddr() string {
	l := must(net.Listen("tcp", "127.0.0.1:0"))
	defer l.Close()
	return l.Addr().String()
}

// serve runs a server until stop is called, or the test ends.
func (s shell) serve(flags string) (url string, stop func()) {
	ctx, cancel := context.WithCancel(s.Context())
	out, in := io.Pipe()
	ended := make(chan int, 1)
	go func() {
		ended <- cli.Run(ctx, cli.Process{
			Args: strings.Fields("serve --json --listen 127.0.0.1:0 --election-timeout 100ms " + flags), Stdout: in, Stderr: s.Output(),
			Getenv: func(string) string { return "" },
		})
		in.Close()
	}()
	stop = sync.OnceFunc(func() {
		cancel()
		require.Zero(s, <-ended)
	})
	s.Cleanup(stop)
	var listening struct{ URL string }
	require.NoError(s, json.NewDecoder(out).Decode(&listening))
	return listening.URL, stop
}

func (s shell) await(text, line string) {
	s.Helper()
	require.Eventually(s, func() bool { return strings.Contains(s.pipe("", line).out, text) }, time.Minute, 20*time.Millisecond, "%s: %s", line, text)
}

func TestABrokerBecomesAClusterLosesItsQuorumAndRecovers(t *testing.T) {
	t.Parallel()
	s, addrA, addrB, addrC := onDir(t), freeAddr(), freeAddr(), freeAddr()
	dir, peers := s.env["POCKETMQ_DIR"], " --peers a="+addrA+",b="+addrB+",c="+addrC
	s.ok("send t kept")
	s.fails(2, "single broker", "cluster recover --yes --node a"+peers)
	s.fails(11, "for good", "serve --listen 127.0.0.1:0 --node a"+peers)
	s.ok("stats")

	a, stopA := s.serve("--yes --node a --dir " + dir + peers)
	b, stopB := s.serve("--node b --dir " + t.TempDir() + peers)
	_, stopC := s.serve("--node c --non-voter --dir " + t.TempDir() + peers)
	s.env = map[string]string{"POCKETMQ_ADDR": b + "," + a}
	s.await(`"id":"b","addr":"`+addrB+`","voter":true`, "cluster status --json")
	s.await("3 members, led by", "stats")
	require.Regexp(t, `\nc +`+addrC+` +no +no `, s.ok("cluster status"))

	stale := s.pipe("", "export t --stale")
	require.Contains(t, stale.err, "node b's own copy, which may be behind")
	require.Contains(t, stale.out, `"stale":true`)
	require.Zero(t, s.pipe(stale.out, "send copy --jsonl -").code)
	require.NotContains(t, s.ok("export copy"), "stale")
	s.fails(6, "only be read", "send t x --stale")

	stopC()
	s.await("c is unreachable", "stats")
	s.fails(3, "no member", "cluster remove d")
	s.fails(11, "--yes", "cluster remove c")
	s.ok("cluster remove c --yes")
	require.NotContains(t, s.ok("cluster status"), addrC)

	stopB()
	s.await(`"leader":""`, "cluster status --json --stale")
	alone := s.pipe("", "cluster status --json")
	require.Equal(t, 5, alone.code)
	require.Contains(t, alone.err, "no leader")
	require.Contains(t, alone.out, `"reachable":null,"lag":null}],"stale":true}`)
	health, err := http.Get(a + "/healthz")
	require.NoError(t, err)
	require.NoError(t, health.Body.Close())
	require.Equal(t, http.StatusOK, health.StatusCode)

	recovery := "cluster recover --node a --peers a=" + addrA + " --dir " + dir
	s.fails(4, "stop the node", recovery)
	stopA()
	s.fails(2, "--node", "stats --dir "+dir)
	s.fails(11, "are lost", recovery)
	s.ok(recovery + " --yes")
	a, _ = s.serve("--node a --dir " + dir + peers)
	require.Equal(t, []string{"kept"}, bodies(s.ok("export t --addr "+a)))
}

func TestStatusDoesNotGuessTheLagOfAMemberThatTheLeaderHasNotReached(t *testing.T) {
	t.Parallel()
	s, addrA, addrB := shell{T: t}, freeAddr(), freeAddr()
	alone := "--node a --dir " + t.TempDir() + " --peers a=" + addrA
	_, stopA := s.serve(alone)
	b, stopB := s.serve("--node b --non-voter --dir " + t.TempDir() + " --peers a=" + addrA + ",b=" + addrB)
	s.await(`"leader":false,"reachable":true,"lag":0`, "cluster status --json --addr "+b)
	stopB()
	stopA()

	a, _ := s.serve(alone)
	s.await(`"reachable":false,"lag":null`, "cluster status --json --addr "+a)
	require.Regexp(t, `yes +yes +yes +0\nb +`+addrB+` +no +no +no +unknown\n`, s.ok("cluster status --addr "+a))
}

func TestStatusTellsARemovedNodeSo(t *testing.T) {
	t.Parallel()
	s, addrA := shell{T: t}, freeAddr()
	a, _ := s.serve("--node a --dir " + t.TempDir() + " --peers a=" + addrA)
	b, _ := s.serve("--node b --dir " + t.TempDir() + " --peers a=" + addrA + ",b=" + freeAddr())
	s.await(`"voter":true,"leader":false`, "cluster status --json --addr "+b)

	s.ok("cluster remove b --yes --addr " + a)
	require.Eventually(t, func() bool {
		return strings.Contains(s.pipe("", "cluster status --addr "+b).err, `node "b" is not a member`)
	}, time.Minute, 20*time.Millisecond)
}

func TestANodeServesBeforeItsPeersAreUp(t *testing.T) {
	t.Parallel()
	s := shell{T: t}
	url, _ := s.serve("--rocketmq-listen 127.0.0.1:0 --node a --dir " + t.TempDir() + " --peers a=" + freeAddr() + ",b=" + freeAddr())
	s.fails(5, "needs all of its peers", "cluster status --addr "+url)
	require.Eventually(t, func() bool {
		return strings.Contains(s.pipe("", "cluster status --addr "+url).err, "waits for b to answer")
	}, time.Minute, 20*time.Millisecond)
	code, text := healthOf(t, url)
	require.Equal(t, http.StatusOK, code)
	require.Contains(t, text, "waits for b to answer")
}

func healthOf(t *testing.T, url string) (code int, text string) {
	res, err := http.Get(url + "/healthz")
	require.NoError(t, err)
	defer res.Body.Close()
	return res.StatusCode, string(must(io.ReadAll(res.Body)))
}

func TestANodeWithAnotherClustersDataIsUnhealthyAndStatusSaysWhy(t *testing.T) {
	t.Parallel()
	s, addrA, addrB, dirB := shell{T: t}, freeAddr(), freeAddr(), t.TempDir()
	peers := " --peers a=" + addrA + ",b=" + addrB
	formerA, stopA := s.serve("--node a --dir " + t.TempDir() + peers)
	_, stopB := s.serve("--node b --dir " + dirB + peers)
	s.ok("send t old --addr " + formerA)
	stopA()
	stopB()

	a, _ := s.serve("--node a --dir " + t.TempDir() + " --peers a=" + addrA)
	_, stopB = s.serve("--node b --non-voter --dir " + t.TempDir() + peers)
	s.await(`"id":"b"`, "cluster status --json --addr "+a)
	stopB()
	b, _ := s.serve("--node b --dir " + dirB + peers)
	s.await("it holds the data of another cluster", "cluster status --addr "+a)
	require.Eventually(t, func() bool {
		code, text := healthOf(t, b)
		return code == http.StatusServiceUnavailable && strings.Contains(text, "another cluster than a")
	}, time.Minute, 20*time.Millisecond)
}

func TestWithoutATokenNeitherAddressAnswersToAForeignName(t *testing.T) {
	t.Parallel()
	s, own := shell{T: t}, freeAddr()
	url, _ := s.serve("--allow-host mq --node a --dir " + t.TempDir() + " --peers a=" + own)
	hello := func(url, host string) int {
		req := must(http.NewRequest(http.MethodPost, url+"/pocketmq.v1.Broker/Hello", strings.NewReader("{}")))
		req.Host, req.Header = host, http.Header{"Content-Type": {"application/json"}}
		res, err := http.DefaultClient.Do(req)
		require.NoError(t, err)
		defer res.Body.Close()
		return res.StatusCode
	}
	s.await("led by a", "stats --addr "+url)
	require.Equal(t, http.StatusOK, hello(url, "mq"))
	require.Equal(t, http.StatusForbidden, hello(url, "foreign"))
	require.Equal(t, http.StatusForbidden, hello("http://"+own, "foreign"))
}

func TestClusterFlagsAreCheckedBeforeADirectoryIsMade(t *testing.T) {
	t.Parallel()
	s, dir, own := onAddr(t, nil), filepath.Join(t.TempDir(), "data"), freeAddr()
	for flags, text := range map[string]string{
		"--node a":                                            "peers",
		"--non-voter":                                         "need --node",
		"--shards 2":                                          "need --node",
		"--node a --shards 65 --peers a=" + own:               "--shards is 65",
		"--node a --replicas 4 --peers a=" + own:              "--replicas is 4",
		"--tls-ca ca":                                         "only to trust the other nodes",
		"--node a --peers " + own:                             "not ID=host:port",
		"--node a --peers b=" + own:                           "--peers lacks",
		"--node a --peers a=" + own + ",a=" + own:             "twice",
		"--node a --election-timeout 1ms --peers a=" + own:    "--election-timeout is 1ms",
		"--node a --cluster-listen :0 --peers a=" + own:       "--token-file",
		"--node a --flush async --peers a=" + own:             "flush",
		"--node a --read-only --peers a=" + own:               "cannot be --read-only",
		"--node a --token t --allow-host mq --peers a=" + own: "cannot keep to --allow-host",
		"--node a --listen " + own + " --peers a=" + own:      "two ports",
	} {
		s.fails(2, text, "serve --listen 127.0.0.1:0 --dir "+dir+" "+flags)
	}
	require.NoDirExists(t, dir)
	for _, line := range []string{"cluster status", "cluster remove a", "send t x --stale"} {
		s.fails(2, "single broker", line)
	}
	s.fails(2, "--stale needs --addr", "stats --stale --dir "+dir)
}
