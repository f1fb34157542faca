package load

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestLedger(t *testing.T) {
	c := newCorpus(256)
	body := func(seq int64) []byte {
		bodies := c.buffers(1)
		c.write(bodies, seq)
		return bodies[0]
	}
	flipped := body(1)
	flipped[200] ^= 1

	for name, tc := range map[string]struct {
		deliveries [][]byte
		duplicates int64
		problem    string
	}{
		"any order":               {deliveries: [][]byte{body(1), body(0)}},
		"redelivery":              {deliveries: [][]byte{body(0), body(1), body(0)}, duplicates: 1},
		"loss hidden by a repeat": {deliveries: [][]byte{body(0), body(0)}, duplicates: 1, problem: "message 1 of 2 never arrived"},
		"flipped bit":             {deliveries: [][]byte{body(0), flipped}, problem: "damaged"},
		"cut short":               {deliveries: [][]byte{body(0), body(1)[:4]}, problem: "damaged"},
		"number beyond the last":  {deliveries: [][]byte{body(0), body(1), body(pageBits)}, problem: "never sent"},
		"absurd number":           {deliveries: [][]byte{body(0), body(1), body(1 << 60)}, problem: "damaged"},
	} {
		t.Run(name, func(t *testing.T) {
			l := &ledger{corpus: c}
			for _, d := range tc.deliveries {
				l.handle(d)
			}
			assert.Equal(t, tc.duplicates, l.duplicates.Load())
			if tc.problem == "" {
				assert.NoError(t, l.checkComplete(2))
			} else {
				assert.ErrorContains(t, l.checkComplete(2), tc.problem)
			}
		})
	}
}
