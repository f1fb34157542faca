package filter

import (
	"strings"
	"sync"

	"github.com/pocketmq/mq/internal/format/record"
)

// MaxDepth is how deeply an SQL expression may nest. A parenthesis, a NOT and a comparison of another
// comparison's result each add a level; AND, OR and IN lists add none.
const MaxDepth = 100

// SQL compiles an SQL92 condition on a message's properties and, under the name TAGS, its tag.
// A message matches if the condition is true, and not if it is false or unknown. A property that is
// missing or empty is NULL. Positions in errors count characters from 1.
func SQL(expr string) (Filter, error) {
	if err := checkLength(expr); err != nil {
		return Filter{}, err
	}
	tokens, err := lex(expr)
	if err != nil {
		return Filter{}, err
	}
	slots := map[string]int{} // the cell of a row for each name
	p := parser{expr: expr, tokens: tokens, slots: slots}
	whole := p.or()
	if p.peek().kind != endToken {
		p.unexpected("AND, OR or the end")
	}
	root := p.asCondition(whole)
	if p.err != nil {
		return Filter{}, p.err
	}
	rows := sync.Pool{New: func() any { return &row{cells: make([]cell, len(slots))} }}
	return Filter{
		Canonical: canonical(tokens),
		words:     wordsOf(tokens),
		match: func(p record.Payload) bool {
			r := rows.Get().(*row)
			r.load(p, slots)
			result := root(r)
			clear(r.cells)
			rows.Put(r)
			return result == yes
		},
	}, nil
}

func canonical(tokens []token) string {
	texts := []string{"sql"}
	for _, t := range tokens[:len(tokens)-1] {
		texts = append(texts, t.text)
	}
	return strings.Join(texts, " ")
}
