package filter_test

import (
	"encoding/json"
	"fmt"
	"math/big"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/format/record"
)

type props = map[string]string

type sqlCase struct {
	Expr, Tag string
	Props     props
	Want      string // match, nomatch or invalid
}

// sqlCases returns the model-labelled cases.
func sqlCases(t testing.TB) []sqlCase {
	data, err := os.ReadFile("testdata/sql92-cases.json")
	require.NoError(t, err)
	var cases []sqlCase
	require.NoError(t, json.Unmarshal(data, &cases))
	require.NotEmpty(t, cases)
	return cases
}

func message(tag string, p props) record.Payload {
	return record.Header{Tag: tag, Properties: p}.Encode()
}

func mustSQL(t require.TestingT, expr string) filter.Filter {
	f, err := filter.SQL(expr)
	require.NoError(t, err)
	return f
}

func TestSQLCases(t *testing.T) {
	for _, c := range sqlCases(t) {
		f, err := filter.SQL(c.Expr)
		if c.Want == "invalid" {
			assert.ErrorContains(t, err, "position", c.Expr)
			assert.NotErrorIs(t, err, filter.ErrTooLarge, c.Expr)
		} else if assert.NoError(t, err, c.Expr) {
			assert.Equal(t, c.Want == "match", f.Match(message(c.Tag, c.Props)), "%+v", c)
		}
	}
}

func TestSQLHasThreeTruthValues(t *testing.T) {
	m := message("paid", props{"n": "5", "s": "text", "on": "True", "empty": "", "TAGS": "other", "nan": "NaN",
		"huge": "9223372036854775808", "padded": " 5 ", "far": "1e99999999999999999999", "dot": "."})
	for want, exprs := range map[string][]string{
		"true": {"on", "TRUE = on", "-n = -5", "- -n = 5L", "n > 0.0", "n = 5.", "padded = 5", "empty IS NULL",
			"huge > 9223372036854775807", "n > -9223372036854775808", "s CONTAINS ''", "TAGS = 'paid'",
			"n > 1 = TRUE", "(n > 9) = (n < 1)", "gone = 1 IS NULL", "-s IS NULL", "NULL OR TRUE", "(n) = (5)",
			"n NOT BETWEEN gone AND 4", "-0.0 = 0", "n=5AND on--"},
		"false": {"s", "NULL AND FALSE", "NOT on AND FALSE", "n BETWEEN 6 AND gone", "s IN ('tex', 'texts')", "1 IS NULL"},
		"unknown": {"gone", "NULL", "NULL AND TRUE", "NULL OR FALSE", "empty = ''", "n = gone", "gone <> n", "s = 1",
			"nan <> 1", "far > 1", "dot = 0", "-s < 0", "gone CONTAINS 'x'", "n BETWEEN 1 AND gone", "on = gone"},
	} {
		for _, expr := range exprs {
			assert.Equal(t, want == "true", mustSQL(t, expr).Match(m), expr)
			assert.Equal(t, want == "false", mustSQL(t, "NOT ("+expr+"\n)").Match(m), "NOT "+expr)
		}
	}
}

func TestSQLComparesNumbersExactly(t *testing.T) {
	spelling := rapid.StringMatching(`[+-]?([019]{1,22}(\.[019]{0,3})?|\.[019]{1,3})([eE][+-]?0?[0-3])?`)
	less, same := mustSQL(t, "a < b"), mustSQL(t, "+a = b")
	rapid.Check(t, func(t *rapid.T) {
		a := spelling.Draw(t, "a")
		x, _ := new(big.Rat).SetString(a)
		b := rapid.OneOf(spelling, rapid.Just(x.FloatString(8)), rapid.Just(x.FloatString(1))).Draw(t, "b")
		y, _ := new(big.Rat).SetString(b)
		m := message("", props{"a": a, "b": b})
		require.Equal(t, x.Cmp(y) < 0, less.Match(m))
		require.Equal(t, x.Cmp(y) == 0, same.Match(m))
	})
}

func TestSQLErrorsGivePositionAndQuoteText(t *testing.T) {
	for expr, want := range map[string]string{
		"":                    `position 1: expected a name, a value or a parenthesis, found the end`,
		"a = '杭州' like":       `position 10: expected AND, OR or the end, found "like"`,
		"a = \x1b[2J":         `position 5: unexpected "\x1b"`,
		"a = 'x\ny":           `position 5: string "'x\ny" is not closed`,
		"a /*/":               `position 3: comment "/*/" is not closed`,
		"(a = 1":              `position 7: expected ")", found the end`,
		"a > 'b'":             `position 5: "'b'" is not a number`,
		"a AND -1":            `position 7: "-1" is not a condition`,
		"TRUE = 'x'":          `position 8: "'x'" is not a condition`,
		"1 CONTAINS 'x'":      `position 1: "1" is not a string`,
		"a = 010":             `position 5: integer "010" has a leading zero`,
		"a = 1e999":           `position 5: number "1e999" is out of range`,
		"a <> null":           `position 6: "null" is not comparable; use IS NULL or IS NOT NULL`,
		"a BETWEEN -1 AND -2": `position 11: range "-1 AND -2" is empty; the lower bound comes first`,
	} {
		_, err := filter.SQL(expr)
		assert.EqualError(t, err, "SQL filter: "+want)
	}
}

func TestSQLLimits(t *testing.T) {
	for limit, shapes := range map[int][]func(n int) string{
		filter.MaxDepth: {
			func(n int) string { return strings.Repeat("(", n) + "a = 1" + strings.Repeat(")", n) },
			func(n int) string { return strings.Repeat("NOT ", n) + "a = 1" },
			func(n int) string { return "a = 1" + strings.Repeat(" = TRUE", n) },
		},
		filter.MaxLength: {func(n int) string { return strings.Repeat("+", n-3) + "1=a" }},
	} {
		for _, shape := range shapes {
			assert.True(t, mustSQL(t, shape(limit)).Match(message("", props{"a": "1"})))
			_, err := filter.SQL(shape(limit + 1))
			assert.ErrorIs(t, err, filter.ErrTooLarge)
		}
	}
}

func TestSQLFlatChainsDoNotNest(t *testing.T) {
	for _, expr := range []string{
		strings.Repeat("(a=2)OR ", 2000) + "a=1",
		strings.Repeat("NOT a=2 AND ", 1300) + "a=1",
		"a IN (" + strings.Repeat("'2',", 4000) + "'1')",
	} {
		f := mustSQL(t, expr)
		assert.True(t, f.Match(message("", props{"a": "1"})))
		assert.False(t, f.Match(message("", props{"a": "0"})))
		assert.False(t, f.Match(message("", nil)))
	}
}

func TestSQLMatchesWithoutAllocating(t *testing.T) {
	for _, c := range sqlCases(t) {
		if c.Want != "invalid" {
			f, m := mustSQL(t, c.Expr), message(c.Tag, c.Props)
			assert.Zero(t, testing.AllocsPerRun(200, func() { f.Match(m) }), c.Expr)
		}
	}
}

func TestSQLCanonicalIgnoresOnlySpelling(t *testing.T) {
	want := mustSQL(t, "a <> 'x y' AND b IS NULL").Canonical
	assert.Equal(t, want, mustSQL(t, "\ta!='x y'/* c */and b\nIs null -- d").Canonical)
	for _, other := range []string{"A <> 'x y' AND b IS NULL", "a <> 'x  y' AND b IS NULL", "a <> 'X y' AND b IS NULL"} {
		assert.NotEqual(t, want, mustSQL(t, other).Canonical)
	}
	for _, expr := range []string{"a", want} {
		tags, err := filter.Tags(expr)
		require.NoError(t, err)
		assert.NotContains(t, []string{want, mustSQL(t, "a").Canonical}, tags.Canonical)
	}
}

func FuzzSQL(f *testing.F) {
	for _, c := range sqlCases(f) {
		f.Add(c.Expr, c.Props["qty"])
	}
	f.Fuzz(func(t *testing.T, expr, value string) {
		compiled, err := filter.SQL(expr)
		if err != nil {
			requirePrintable(t, err)
			return
		}
		compiled.Match(record.Payload(value))
		respelled, ok := strings.CutPrefix(compiled.Canonical, "sql ")
		require.True(t, ok)
		if len(respelled) <= filter.MaxLength {
			again, m := mustSQL(t, respelled), message(value, props{"a": value, "qty": value, "city": "Oslo"})
			require.Equal(t, compiled.Canonical, again.Canonical)
			require.Equal(t, compiled.Match(m), again.Match(m))
		}
	})
}

// BenchmarkSQLChain matches n comparisons against a message with n properties.
func BenchmarkSQLChain(b *testing.B) {
	for _, n := range []int{1, 10, 100, 1000} {
		b.Run(fmt.Sprint(n), func(b *testing.B) {
			p, terms := props{}, []string{}
			for i := range n {
				p[fmt.Sprint("p", i)] = "12.5"
				terms = append(terms, fmt.Sprint("p", i, ">12"))
			}
			f, m := mustSQL(b, strings.Join(terms, " AND ")), message("", p)
			b.ReportAllocs()
			for b.Loop() {
				f.Match(m)
			}
		})
	}
}
