package filter_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/internal/engine/filter"
)

func BenchmarkMatch(b *testing.B) {
	tags, err := filter.Tags("created || paid || shipped")
	require.NoError(b, err)
	sql := mustSQL(b, "TAGS = 'paid' AND amount >= 100 AND region IN ('eu', 'uk') AND coupon IS NULL")
	m := message("paid", props{"region": "eu", "amount": "129.50"})
	run := func(name string, f filter.Filter) {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if !f.Match(m) {
					b.Fatal("the message does not match")
				}
			}
		})
	}
	run("tags", tags)
	run("sql", sql)
}
