package concurrent

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/hashicorp/raft"
)

// snapshots keeps a node's latest snapshot, which like a file of Raft's own store is durable once it is closed.
// Raft's store in memory would show one that is still being written.
type snapshots struct{ latest atomic.Pointer[snapshot] }

type snapshot struct {
	bytes.Buffer
	meta      raft.SnapshotMeta
	owner     *snapshots
	cancelled bool
}

func (s *snapshots) image() *snapshots {
	image := new(snapshots)
	image.latest.Store(s.latest.Load())
	return image
}

func (s *snapshots) Create(version raft.SnapshotVersion, index, term uint64, members raft.Configuration, membersIndex uint64, _ raft.Transport) (raft.SnapshotSink, error) {
	return &snapshot{owner: s, meta: raft.SnapshotMeta{
		Version: version, ID: fmt.Sprint(term, "-", index), Index: index, Term: term, Configuration: members, ConfigurationIndex: membersIndex,
	}}, nil
}

func (s *snapshots) List() ([]*raft.SnapshotMeta, error) {
	if latest := s.latest.Load(); latest != nil {
		return []*raft.SnapshotMeta{new(latest.meta)}, nil
	}
	return nil, nil
}

func (s *snapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	latest := s.latest.Load()
	if latest == nil || latest.meta.ID != id {
		return nil, nil, errors.New("the snapshot has been replaced")
	}
	return new(latest.meta), io.NopCloser(bytes.NewReader(latest.Bytes())), nil
}

func (s *snapshot) ID() string { return s.meta.ID }

func (s *snapshot) Cancel() error {
	s.cancelled = true
	return nil
}

func (s *snapshot) Close() error {
	old := s.owner.latest.Load()
	if !s.cancelled && old != s && (old == nil || old.meta.Term < s.meta.Term || old.meta.Term == s.meta.Term && old.meta.Index <= s.meta.Index) {
		s.meta.Size = int64(s.Len())
		s.owner.latest.Store(s)
	}
	return nil
}
