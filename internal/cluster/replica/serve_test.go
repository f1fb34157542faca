package replica

import (
	"bytes"
	"context"
	"errors"
	"io"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hashicorp/go-hclog"
	"github.com/hashicorp/raft"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/rpc/conns"
	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

// In these tests the member is "b", and the test plays its leader.

var twoMembers = raft.EncodeConfiguration(raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "a:1"}, {ID: "b", Address: "b:1"}}})

type unreachable struct{ offline }

func (unreachable) Dial(context.Context, string, string, uint64) (net.Conn, error) {
	return nil, errors.New("connection refused")
}

func memberConfig() Config {
	return Config{ID: "b", Addr: "b:1", Timeout: time.Second, TrimBytes: 1 << 20, Network: unreachable{}, Logger: slog.New(slog.DiscardHandler)}
}

func openMember(t *testing.T, state State) *Replica {
	r, err := Open(Stores{state, memstore.New(), raft.NewInmemSnapshotStore()}, memberConfig())
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, r.Close()) })
	return r
}

// caller makes requests to a member in the name of a cluster.
type caller struct {
	net.Listener
	*raft.NetworkTransport
	member  *Replica
	cluster uint64
}

func (c *caller) Dial(raft.ServerAddress, time.Duration) (net.Conn, error) {
	near, far := net.Pipe()
	go c.member.Serve(far, c.cluster)
	return near, nil
}

func (c *caller) Close() error { return c.Listener.Close() }

func newCaller(t *testing.T, member *Replica, cluster uint64) *caller {
	c := &caller{Listener: conns.NewListener("a:1"), member: member, cluster: cluster}
	c.NetworkTransport = raft.NewNetworkTransportWithLogger(c, 1, 0, hclog.NewNullLogger())
	t.Cleanup(func() { require.NoError(t, c.NetworkTransport.Close()) })
	return c
}

var fromLeader = raft.RPCHeader{ProtocolVersion: raft.ProtocolVersionMax, ID: []byte("a"), Addr: []byte("a:1")}

// add sends an entry of term 2, and says that it is committed.
func (c *caller) add(index uint64, kind raft.LogType, data []byte) error {
	var res raft.AppendEntriesResponse
	err := c.AppendEntries("b", "b:1", &raft.AppendEntriesRequest{
		RPCHeader: fromLeader, Term: 2, PrevLogEntry: index - 1, PrevLogTerm: 2, LeaderCommitIndex: index,
		Entries: []*raft.Log{{Index: index, Term: 2, Type: kind, Data: data}},
	}, &res)
	if err == nil && !res.Success {
		return errors.New("refused")
	}
	return err
}

func (c *caller) beat() error {
	return c.AppendEntries("b", "b:1", &raft.AppendEntriesRequest{RPCHeader: fromLeader, Term: 2}, new(raft.AppendEntriesResponse))
}

func (c *caller) install(members []byte, size int64, data io.Reader) error {
	return c.InstallSnapshot("b", "b:1", &raft.InstallSnapshotRequest{
		RPCHeader: fromLeader, SnapshotVersion: raft.SnapshotVersionMax, Term: 2, LastLogIndex: 9, LastLogTerm: 2, Configuration: members, Size: size,
	}, new(raft.InstallSnapshotResponse), data)
}

func TestConnectionFromBeforeTheFirstEntryServesNoOtherCluster(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openMember(t, memstore.New())
		snapshot := dumped(t, storeWith(t, []byte{0xff}, position{index: 9, cluster: 8}.encode()))
		requests := map[string]func(*caller) error{
			"heartbeat": (*caller).beat,
			"entry":     func(c *caller) error { return c.add(2, raft.LogNoop, nil) },
			"snapshot":  func(c *caller) error { return c.install(twoMembers, int64(len(snapshot)), bytes.NewReader(snapshot)) },
			"vote": func(c *caller) error {
				return c.RequestVote("b", "b:1", &raft.RequestVoteRequest{RPCHeader: fromLeader, Term: 9, LastLogIndex: 9, LastLogTerm: 8}, new(raft.RequestVoteResponse))
			},
		}
		others := map[string]*caller{}
		for name := range requests {
			others[name] = newCaller(t, r, 8)
			require.NoError(t, others[name].beat()) // which leaves a connection open
		}
		own := newCaller(t, r, 7)
		require.NoError(t, own.add(1, raft.LogConfiguration, twoMembers))
		r.AllowVote()
		for name, request := range requests {
			require.Error(t, request(others[name]), name)
			require.Error(t, request(newCaller(t, r, 0)), name)
		}
		require.EqualValues(t, 7, r.Cluster())
		require.EqualValues(t, 1, r.LastIndex())
		require.NoError(t, own.add(2, raft.LogNoop, nil))
	})
}

func TestMalformedMembershipIsAnErrorWhereverItComesFrom(t *testing.T) {
	for _, members := range [][]byte{nil, {0xc1}, twoMembers[:len(twoMembers)/2], raft.EncodeConfiguration(raft.Configuration{})} {
		synctest.Test(t, func(t *testing.T) {
			r := openMember(t, memstore.New())
			c := newCaller(t, r, 7)
			require.ErrorContains(t, c.add(1, raft.LogConfiguration, members), "malformed")
			require.ErrorContains(t, c.add(1, raft.LogConfiguration+1, members), "malformed")
			require.Error(t, c.install(members, 0, bytes.NewReader(nil)))
			require.NoError(t, c.add(1, raft.LogConfiguration, twoMembers))

			log := storeWith(t, entryKeys.Uint(1), encodeLog(&raft.Log{Term: 1, Type: raft.LogConfiguration, Data: members}))
			require.NoError(t, writeLogFormat(log))
			_, err := Open(Stores{memstore.New(), log, raft.NewInmemSnapshotStore()}, memberConfig())
			require.ErrorIs(t, err, storage.ErrCorrupt)
		})
	}
}

func TestMemberGivesUpOnASnapshotWhoseSenderHasFrozen(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := openMember(t, memstore.New())
		rest, frozen := io.Pipe()
		defer frozen.Close()
		sender := newCaller(t, r, 7)
		go func() {
			_ = sender.install(twoMembers, 2<<20, io.MultiReader(bytes.NewReader(make([]byte, 1<<20)), rest))
		}() // it never ends well
		time.Sleep(time.Second)
		began := time.Now()
		require.NoError(t, newCaller(t, r, 7).add(1, raft.LogConfiguration, twoMembers))
		require.LessOrEqual(t, time.Since(began), requestTime*time.Second)
	})
}

// slowState takes a second for each commit.
type slowState struct {
	*memstore.Store
	commits atomic.Int64
}

func (s *slowState) Apply(b *storage.Batch, d storage.Durability) error {
	if d == storage.Buffered {
		time.Sleep(time.Second)
		s.commits.Add(1)
	}
	return s.Store.Apply(b, d)
}

func command(seq uint64, size int) []byte {
	var b storage.Batch
	b.Set([]byte("key"), make([]byte, size))
	return encodeEntry(stamp{2, 1, seq}, b.Ops())
}

func TestFollowerTakesEntriesNoFasterThanItAppliesThem(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		state := &slowState{Store: memstore.New()}
		c := newCaller(t, openMember(t, state), 7)
		require.NoError(t, c.add(1, raft.LogConfiguration, twoMembers))
		for seq := uint64(1); seq <= 20; seq++ {
			require.NoError(t, c.add(1+seq, raft.LogCommand, command(seq, 400<<10)))
			require.LessOrEqual(t, int64(seq)-state.commits.Load(), int64(3))
		}
		time.Sleep(5 * time.Second)
		require.EqualValues(t, 20, state.commits.Load())
	})
}

func TestRaftHoldsNoCommandsDataAndARequestIsBoundedInBytes(t *testing.T) {
	log, err := openLog(memstore.New(), 1<<20, func(err error) { t.Error(err) })
	require.NoError(t, err)
	var held []*raft.Log
	for i, size := range []int{400 << 10, 400 << 10, 400 << 10, 3 << 20, 1} {
		index := uint64(i + 1)
		require.NoError(t, log.StoreLog(&raft.Log{Index: index, Term: 2, Data: command(index, size)}))
		held = append(held, new(raft.Log))
		require.NoError(t, log.GetLog(index, held[i]))
		require.Empty(t, held[i].Data)
	}
	var requests []int
	for len(held) > 0 {
		n, size := log.fit(held, requestBytes)
		entries, err := log.withData(held[:n])
		require.NoError(t, err)
		for _, e := range entries {
			size -= int64(len(e.Data))
		}
		require.Zero(t, size)
		requests = append(requests, n)
		held = held[n:]
	}
	require.Equal(t, []int{2, 1, 1, 1}, requests)
}
