package journal_test

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/journal"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/storage"
)

// Reads must not depend on where a change is: in the open batch, on its way, applied but not yet
// reported, or committed.
func TestReadsAgreeWithAMap(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				r := newRig(storage.Synced, nil)
				r.gate = make(chan struct{})
				m := model{rand.New(rand.NewPCG(seed, 0)), map[string]string{}}
				defer func() {
					close(r.gate)
					require.NoError(t, r.journal.Close())
					require.Equal(t, slices.Sorted(maps.Keys(m.values)), r.stored())
				}()
				for range 400 {
					switch m.IntN(8) {
					case 0:
						r.do(func(j *journal.Journal) { j.Confirm() })
					case 1, 2:
						select {
						case r.gate <- struct{}{}:
							synctest.Wait()
						default:
						}
					case 3:
						r.do(func(j *journal.Journal) { m.check(t, j) })
					case 4:
						m.checkLoaded(t, r)
					default:
						r.do(m.change)
					}
				}
			})
		})
	}
}

// model is what a journal should hold. Its keys are few, so that changes collide.
type model struct {
	*rand.Rand
	values map[string]string
}

func (m model) key() string { return fmt.Sprint(m.IntN(4), "abcd"[m.IntN(4):][:1]) }

func (m model) bounds() (start, end string) {
	a, b := m.key(), m.key()
	return min(a, b), max(a, b)
}

func (m model) change(j *journal.Journal) {
	switch key, choice := m.key(), m.IntN(10); {
	case choice < 7:
		m.values[key] = fmt.Sprintf("%0*d", m.IntN(2)*m.IntN(6000), m.Uint32()) // Some fill a window.
		j.Set([]byte(key), []byte(m.values[key]))
	case choice < 9:
		delete(m.values, key)
		j.Delete([]byte(key))
	default:
		if start, end := m.bounds(); start < end {
			maps.DeleteFunc(m.values, func(key, _ string) bool { return start <= key && key < end })
			j.DeleteRange([]byte(start), []byte(end))
		}
	}
}

func (m model) between(start, end string) (pairs []string) {
	for _, key := range slices.Sorted(maps.Keys(m.values)) {
		if start <= key && key < end {
			pairs = append(pairs, key+"="+m.values[key])
		}
	}
	return pairs
}

func (m model) check(t *testing.T, j *journal.Journal) {
	key := m.key()
	value, ok := j.Get([]byte(key))
	require.Equal(t, m.values[key], string(value), key)
	require.Equal(t, m.values[key] != "", ok, key)

	var got []string
	limit := 1 + m.IntN(10)
	visit := func(key, value []byte) bool {
		got = append(got, string(key)+"="+string(value))
		return len(got) < limit
	}
	expect := func(want []string) {
		require.Equal(t, want[:min(limit, len(want))], got)
		got = nil
	}
	start, end := m.bounds()
	want := m.between(start, end)
	j.Scan([]byte(start), []byte(end), visit)
	expect(want)
	slices.Reverse(want)
	j.ScanBack([]byte(start), []byte(end), visit)
	expect(want)
	j.ScanPrefix(keys.Key(key[:1]), visit)
	expect(m.between(key[:1], key[:1]+"z"))
}

// checkLoaded loads some reads while changes are made and committed. They must then be right, and need no store.
func (m model) checkLoaded(t *testing.T, r *rig) {
	key := m.key()
	start, end := m.bounds()
	var value []byte
	var forward, backward []string
	into := func(pairs *[]string) func(key, value []byte) bool {
		*pairs = nil
		return func(key, value []byte) bool {
			*pairs = append(*pairs, string(key)+"="+string(value))
			return true
		}
	}
	j := r.journal
	read := func() {
		value, _ = j.Get([]byte(key))
		j.Scan([]byte(start), []byte(end), into(&forward))
		j.ScanBack([]byte(start), []byte(end), into(&backward))
	}
	unlock := func() {
		j.EndSection()
		r.Unlock()
	}
	lock := func() {
		for range m.IntN(4) {
			r.do(func(j *journal.Journal) {
				m.change(j)
				j.Confirm()
			})
			select {
			case r.gate <- struct{}{}:
				synctest.Wait()
			default:
			}
		}
		r.Lock()
	}
	r.Lock()
	defer unlock()
	if !j.InMemory(read) {
		j.Load(t.Context(), nil, lock, unlock)
		require.True(t, j.InMemory(read))
	}
	slices.Reverse(backward)
	require.Equal(t, m.values[key], string(value))
	require.Equal(t, m.between(start, end), forward)
	require.Equal(t, forward, backward)
}
