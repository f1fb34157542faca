package replica

import (
	"fmt"
	"math/rand/v2"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/storage"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestOverlayReadsAsIfItsBatchesHadBeenApplied(t *testing.T) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		key := func() []byte { return []byte{byte('a' + random.IntN(12))} }
		batch := func() *storage.Batch {
			var b storage.Batch
			for range random.IntN(10) {
				switch k := key(); random.IntN(6) {
				case 0:
					b.Delete(k)
				case 1:
					b.DeleteRange(k, []byte{k[0] + 3})
				default:
					b.Set(k, key()[:random.IntN(2)])
				}
			}
			return &b
		}
		want := memstore.New()
		require.NoError(t, want.Apply(batch(), storage.Buffered))
		got := newOverlay(want.Clone())
		for range 2 {
			b := batch()
			require.NoError(t, want.Apply(b, storage.Buffered))
			require.NoError(t, got.add(b))
		}

		for range 20 {
			k, limit := key(), 1+random.IntN(8)
			r := storage.Range{Start: [][]byte{nil, k}[random.IntN(2)], End: [][]byte{nil, {k[0] + 5}}[random.IntN(2)], Reverse: random.IntN(2) == 0}
			read := func(s storage.Store) []string {
				value, err := s.Get(k)
				seen := []string{fmt.Sprint(string(value), err)}
				require.NoError(t, s.Scan(r, func(key, value []byte) bool {
					seen = append(seen, string(key)+"="+string(value))
					return len(seen) <= limit
				}))
				return seen
			}
			require.Equal(t, read(want), read(got), "seed %d", seed)
		}
	}
}
