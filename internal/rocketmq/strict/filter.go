package strict

import (
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/errs"
)

// afterNot is what follows a NOT that means the same in RocketMQ.
var afterNot = []string{"(", "NOT", "NULL", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH"}

// checkFilter refuses SQL that RocketMQ rejects or reads differently. Other faults are left to the broker.
func checkFilter(f backend.Filter) error {
	compiled, err := filter.SQL(f.Expr)
	if !f.SQL || err != nil {
		return nil //nolint:nilerr // the broker reports it
	}
	// "!" is no operator, so this spoils an expression unless each "!=" is within a string or a comment.
	if _, err := filter.SQL(strings.ReplaceAll(f.Expr, "!=", "! ")); err != nil {
		return refuse(errs.ErrInvalid, `a filter has "<>", and no "!="`)
	}
	quoted, last := false, ""
	for word := range strings.FieldsSeq(compiled.Canonical) { // a token, or a piece of a string
		if !quoted && last == "NOT" && !slices.Contains(afterNot, word) {
			return refuse(errs.ErrInvalid, "NOT binds tighter than a comparison, so what it negates needs parentheses")
		}
		quoted, last = quoted != (strings.Count(word, "'")%2 == 1), word
	}
	return nil
}
