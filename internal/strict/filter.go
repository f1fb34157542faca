package strict

import (
	"regexp"
	"slices"
	"strings"

	"github.com/pocketmq/mq/internal/backend"
	"github.com/pocketmq/mq/internal/errs"
)

var (
	sqlToken = regexp.MustCompile(`(?s)'[^']*'|/\*.*?\*/|--[^\r\n]*|[\w$]+|!=|\S`)
	// afterNot is what follows a NOT that means the same in RocketMQ.
	afterNot = []string{"(", "NOT", "NULL", "BETWEEN", "IN", "CONTAINS", "STARTSWITH", "ENDSWITH"}
)

// checkFilter refuses SQL that RocketMQ rejects or reads differently. Other faults are left to the parser.
func checkFilter(f backend.Filter) error {
	if !f.SQL {
		return nil
	}
	tokens := slices.DeleteFunc(sqlToken.FindAllString(strings.ToUpper(f.Expr), -1), func(token string) bool {
		return strings.HasPrefix(token, "/*") || strings.HasPrefix(token, "--")
	})
	for i, token := range tokens {
		switch {
		case token == "!=":
			return refuse(errs.ErrInvalid, `a filter has "<>", and no "!="`)
		case i > 0 && tokens[i-1] == "NOT" && !slices.Contains(afterNot, token):
			return refuse(errs.ErrInvalid, "NOT binds tighter than a comparison, so what it negates needs parentheses")
		}
	}
	return nil
}
