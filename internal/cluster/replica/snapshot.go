package replica

import (
	"bufio"
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/hashicorp/raft"

	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// The state is its own snapshot. One that a member takes is empty, and says only that the state has been synced up to
// its index. For another member the state is streamed as it is then, which may be further: that one then skips the
// entries which it already has. A stream is formatVersion, and then each key and value behind its length, with
// keys.Replica last.

// restoreBytes is the size of a batch while a snapshot is restored.
const restoreBytes = 1 << 20

func (m *machine) Snapshot() (raft.FSMSnapshot, error) { return syncState{m}, m.life.Err() }

type syncState struct{ *machine }

func (s syncState) Persist(raft.SnapshotSink) error { return s.state.Sync() }
func (syncState) Release()                          {}

func (f fsm) Restore(snapshot io.ReadCloser) error {
	if _, err := f.replica.noteSnapshot(); err != nil {
		return err
	}
	return f.machine.Restore(snapshot)
}

// Restore replaces the state. If it is cut short, the next Open does it again.
func (m *machine) Restore(snapshot io.ReadCloser) error {
	err := m.restore(bufio.NewReader(snapshot))
	if err != nil {
		m.fail(fmt.Errorf("restore a snapshot: %w", err))
	}
	return err
}

func (m *machine) restore(r *bufio.Reader) error {
	version, err := binary.ReadUvarint(r)
	if err := errors.Join(checkVersion("the snapshot", version), err); err != nil {
		return err
	}
	var b storage.Batch
	b.DeleteRange([]byte{0}, keys.Replica)
	b.DeleteRange(partKeys, partsEnd)
	for m.life.Err() == nil {
		key, keyErr := readField(r)
		value, err := readField(r)
		if err := errors.Join(keyErr, err); err != nil {
			return err
		}
		if bytes.Equal(key, keys.Replica) { // the last
			p, err := decodePosition(value)
			if err != nil {
				return err
			}
			return m.write(&b, p, storage.Synced)
		}
		b.Set(key, value)
		if b.Size() >= restoreBytes {
			if err := m.write(&b, position{cluster: m.position().cluster, partial: true}, storage.Buffered); err != nil {
				return err
			}
			b.Reset()
		}
	}
	return m.life.Err()
}

func readField(r *bufio.Reader) ([]byte, error) {
	n, err := binary.ReadUvarint(r)
	if err != nil || n > 1<<30 {
		return nil, errors.Join(fmt.Errorf("%w: the snapshot is malformed", storage.ErrCorrupt), err)
	}
	field := make([]byte, n)
	_, err = io.ReadFull(r, field)
	return field, err
}

func dump(ctx context.Context, s storage.Store, to io.Writer) (err error) {
	w := bufio.NewWriter(to)
	_, _ = w.Write(binary.AppendUvarint(nil, formatVersion)) // an error stays
	write := func(key, value []byte) bool {
		for _, field := range [][]byte{key, value} {
			_, _ = w.Write(binary.AppendUvarint(w.AvailableBuffer(), uint64(len(field))))
			_, err = w.Write(field)
		}
		return err == nil && ctx.Err() == nil
	}
	partsErr := s.Scan(storage.Range{Start: partKeys, End: partsEnd}, write)
	restErr := s.Scan(storage.Range{End: partKeys}, write)
	return errors.Join(partsErr, restErr, ctx.Err(), w.Flush())
}

type counter int64

func (c *counter) Write(p []byte) (int, error) {
	*c += counter(len(p))
	return len(p), nil
}

var errNotSent = errors.New("the member is out of reach, or has come back to a later snapshot")

// InstallSnapshot fills in a snapshot that is empty. A member that is down costs no reading.
func (t *transport) InstallSnapshot(id raft.ServerID, addr raft.ServerAddress, req *raft.InstallSnapshotRequest, res *raft.InstallSnapshotResponse, data io.Reader) error {
	r := t.replica
	if !r.waitFor(func() bool { return r.peers.get(id).reachable() }) {
		return errNotSent
	}
	r.peers.update(id, func(p *peer) { p.snapshotIndex = req.LastLogIndex })
	defer func() {
		if !res.Success {
			r.peers.update(id, func(p *peer) { p.snapshotIndex, p.snapshotBytes = 0, 0 })
		}
	}()
	if req.LastLogIndex < r.log.coveredIndex() {
		return errNotSent
	}
	if req.Size == 0 {
		state, err := r.machine.view()
		if err != nil {
			return err
		}
		defer state.Close()
		if err := dump(r.life, state, (*counter)(&req.Size)); err != nil { // Raft has to know the size first
			return err
		}
		var dumping sync.WaitGroup
		defer dumping.Wait()
		from, to := io.Pipe()
		defer from.Close()
		dumping.Go(func() { to.CloseWithError(dump(r.life, state, to)) })
		data = from
	}
	r.ask(r.life, id, addr)
	if !r.awaitRoom(id, func(p peer) bool { return r.hasRoom(p, req.Size) }) {
		return errNoRoom
	}
	r.peers.update(id, func(p *peer) { p.snapshotBytes = req.Size })
	return t.NetworkTransport.InstallSnapshot(id, t.target(id, addr), req, res, data)
}

// view returns the state as it is now, which must have a commit.
func (m *machine) view() (storage.Store, error) {
	state, p, err := m.snapshot()
	if err == nil && p.index == 0 {
		return nil, errors.Join(errNoCopy, state.Close())
	}
	return state, err
}

// snapshot returns the state as it is now, which must not be half restored, and its position.
func (m *machine) snapshot() (state storage.Store, p position, err error) {
	state, err = m.state.Snapshot()
	if err != nil {
		return nil, p, err
	}
	value, err := state.Get(keys.Replica)
	if err == nil {
		p, err = decodePosition(value)
	}
	if err == nil && p.partial {
		err = errNoCopy
	}
	if err != nil {
		return nil, p, errors.Join(err, state.Close())
	}
	return state, p, nil
}
