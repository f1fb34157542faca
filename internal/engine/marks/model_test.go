package marks_test

import (
	"bytes"
	"math"
	"math/rand/v2"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/marks"
	"github.com/pocketmq/mq/internal/format/keys"
	"github.com/pocketmq/mq/internal/testing/sample"
	"github.com/pocketmq/mq/storage/memstore"
)

func TestIndexAgreesWithAMap(t *testing.T) {
	for name, cfg := range map[string]marks.Config{
		"default":      {},
		"tiny filter":  {ExpectedKeys: 1, FalsePositiveRate: 0.5},
		"always maybe": {FalsePositiveRate: alwaysMaybe},
	} {
		for seed := range sample.Size[uint64](1, 3) {
			t.Run(name+"/seed "+strconv.FormatUint(seed, 10), func(t *testing.T) { checkAgainstMap(t, cfg, seed) })
		}
	}
}

func checkAgainstMap(t *testing.T, cfg marks.Config, seed uint64) {
	type name struct {
		owner keys.ID
		n     int
	}
	type mark struct {
		value   []byte
		expires int64
	}
	random := rand.New(rand.NewPCG(seed, 0))
	owners := []keys.ID{0, 255, math.MaxUint32}
	windows := []time.Duration{time.Second, time.Minute, time.Hour, time.Hour}
	model := map[name]mark{}
	r := newRig(t, memstore.New(), cfg)
	defer r.close()
	check := func(k name) {
		value, ok := r.Get(k.owner, key(k.n), r.now)
		if want := model[k]; ok != (want.expires > r.now) || ok && !bytes.Equal(value, want.value) {
			t.Fatalf("at %d, %v is %q, %t; want %q until %d", r.now, k, value, ok, want.value, want.expires)
		}
	}

	for step := range 40_000 {
		k := name{owners[random.IntN(len(owners))], random.IntN(3000)}
		check(k)
		switch p := random.IntN(10_000); {
		case p < 1:
			r.reopen(cfg)
		case p < 2:
			r.DeleteOwner(k.owner)
			for k.n = range 3000 {
				delete(model, k)
			}
		case p < 3:
			r.now += int64(windows[random.IntN(len(windows))])
		case p < 50:
			r.Maintain(r.now)
		case p < 150:
			r.commit()
		case p < 1000:
			r.now += int64(100 * time.Millisecond)
		case p < 1500:
			r.Delete(k.owner, key(k.n))
			delete(model, k)
		default:
			m := mark{[]byte(strconv.Itoa(step)), r.now + int64(windows[random.IntN(len(windows))])}
			model[k] = m
			lentKey, lentValue := key(k.n), bytes.Clone(m.value)
			r.Put(k.owner, lentKey, lentValue, r.now, m.expires-r.now)
			clear(lentKey)
			clear(lentValue)
		}
	}
	r.settle()
	for k := range model {
		check(k)
	}

	r.now += int64(2 * time.Hour)
	r.settle()
	require.Zero(t, r.stored())
	require.EqualValues(t, math.MaxInt64, r.NextMaintenance(r.now))
}
