package replica

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/format/codec"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// formatVersion is the version of all that this package stores. The log's store has it under formatKey. Commands and
// snapshots come from other members, so each of those starts with it. It rises with the engine's, which stops a
// member of an older release before it applies a commit that it would misread.
const formatVersion = 2

// The keys of the log's store.
var (
	entryKeys    = keys.Key("e") // index: term, type and data
	formatKey    = keys.Key("f") // formatVersion
	variableKeys = keys.Key("v") // name: Raft's term and vote, idKey, learnerKey and appliedKey
)

// The names of the log's variables.
var (
	// learnerKey is set in a member that began empty, until it has caught up. It may have lost its disk, and with that
	// what it had promised, so it must not vote.
	learnerKey = []byte("Learner")
	// idKey holds the member's ID. Under another, it could vote twice.
	idKey = []byte("ID")
	// appliedKey holds an index up to which the member had applied the log, which its state may have forgotten in a crash.
	appliedKey = []byte("Applied")
	// termKey is where Raft keeps its term. It neither exports the name nor has a call that undoes half a bootstrap, so
	// TestRaftKeepsItsTermUnderTermKey watches the name.
	termKey = []byte("CurrentTerm")
)

// checkLogFormat makes sure that a store is a log that this release can read, and gives it the present version if it is
// empty or older.
func checkLogFormat(s storage.Store) error {
	stored, err := s.Get(formatKey)
	if errors.Is(err, storage.ErrNotFound) {
		var used bool
		used, err = hasKeys(s)
		if err == nil && !used {
			return writeLogFormat(s)
		}
	}
	if err != nil {
		return err
	}
	if err := keys.CheckVersion(stored, formatVersion); err != nil {
		return fmt.Errorf("the Raft log: %w", err)
	}
	if !bytes.Equal(stored, keys.Version(formatVersion)) {
		return writeLogFormat(s)
	}
	return nil
}

func hasKeys(s storage.Store) (found bool, err error) {
	err = s.Scan(storage.Range{}, func(_, _ []byte) bool {
		found = true
		return false
	})
	return found, err
}

func writeLogFormat(s storage.Store) error {
	var b storage.Batch
	b.Set(formatKey, keys.Version(formatVersion))
	return s.Apply(&b, storage.Synced)
}

var errOutdated = errors.New("upgrade PocketMQ")

// checkVersion checks the number that starts a command or a snapshot.
func checkVersion(what string, version uint64) error {
	switch {
	case version == 0:
		return fmt.Errorf("%w: %s is malformed", storage.ErrCorrupt, what)
	case version > formatVersion:
		return fmt.Errorf("%s has format version %d, and the newest known is %d; %w", what, version, formatVersion, errOutdated)
	}
	return nil
}

// stamp says whose a commit is. An epoch is one run of an engine, and its commits are numbered from 1.
type stamp struct{ term, epoch, seq uint64 }

// position is how far the state has come. It is stored under keys.Replica, in the batch of each commit.
type position struct {
	index   uint64 // of the last command
	last    stamp  // of the last that was applied
	cluster uint64 // tells this cluster from any other; see identity.go
	partial bool   // a snapshot is being restored
}

func (p position) encode() []byte {
	return codec.Writer(nil).Uint(p.index).Uint(p.last.term).Uint(p.last.epoch).Uint(p.last.seq).Uint(p.cluster).Bool(p.partial)
}

func decodePosition(value []byte) (position, error) {
	r := codec.Read(value)
	p := position{r.Uint(), stamp{r.Uint(), r.Uint(), r.Uint()}, r.Uint(), r.Bool()}
	if !r.OK() {
		return p, fmt.Errorf("%w: the replica's position is malformed", storage.ErrCorrupt)
	}
	return p, nil
}

func encodeLog(e *raft.Log) []byte {
	return append(make(codec.Writer, 0, 16+len(e.Data)).Uint(e.Term).Uint(uint64(e.Type)), e.Data...)
}

func decodeLog(index uint64, value []byte) (raft.Log, error) {
	r := codec.Read(value)
	entry := raft.Log{Index: index, Term: r.Uint(), Type: raft.LogType(r.Uint()), Data: r.Rest()}
	if !r.OK() || !wellFormed(&entry) {
		return entry, fmt.Errorf("%w: entry %d of the Raft log is missing or malformed", storage.ErrCorrupt, index)
	}
	return entry, nil
}

// wellFormed reports whether Raft can take an entry. It panics at one that it cannot.
func wellFormed(e *raft.Log) bool {
	switch e.Type {
	case raft.LogCommand, raft.LogNoop, raft.LogBarrier:
		return true
	case raft.LogConfiguration:
		return isMembership(e.Data)
	default:
		return false
	}
}

// isMembership reports whether data is a list of members with a voter in it.
func isMembership(data []byte) (ok bool) {
	defer func() { _ = recover() }() // DecodeConfiguration is documented to panic where it fails
	return slices.ContainsFunc(raft.DecodeConfiguration(data).Servers, func(s raft.Server) bool {
		return s.Suffrage == raft.Voter && s.ID != ""
	})
}
