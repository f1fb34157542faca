package input

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/errs"
)

// doubtfulTag finds what is legal in a tag, but more often belongs to a condition, a pattern or a list.
var doubtfulTag = regexp.MustCompile(`[\s=<>!*]|&&`)

// CheckTags refuses a tag list that would match nothing because it is something else, such as "amount > 100" or
// "paid shipped". Those are legal tags too, so a term passes if one of the topics holds a message with that tag.
// Unlike the package's other errors, this one is complete.
func CheckTags(ctx context.Context, b *mq.Broker, list string, topics ...string) error {
	if strings.TrimSpace(list) == "*" {
		return nil
	}
	if len(filter.ListedTags(strings.ReplaceAll(list, "|", ","))) == 0 {
		return errs.Invalid("the tag list %.64q names no tag", list)
	}
	for term := range strings.SplitSeq(list, "||") {
		for _, tag := range filter.ListedTags(term) {
			if !doubtfulTag.MatchString(tag) {
				continue
			}
			found, err := anyMatches(ctx, b, topics, "TAGS IN ("+quoted(strings.TrimSpace(term), tag)+")")
			if err != nil {
				return err
			} else if !found {
				return doubt(list, tag)
			}
		}
	}
	return nil
}

// anyMatches reports whether one of the topics holds a message, delayed or not, that meets a condition.
func anyMatches(ctx context.Context, b *mq.Broker, topics []string, condition string) (bool, error) {
	wanted := mq.SQL(condition)
	for _, topic := range topics {
		for _, opts := range []mq.BrowseOptions{{Filter: wanted, Newest: true}, {Filter: wanted, Delayed: true}} {
			for _, err := range b.Browse(ctx, topic, &opts) {
				if !errors.Is(err, mq.ErrNotFound) {
					return err == nil, err
				}
			}
		}
	}
	return false, nil
}

func quoted(texts ...string) string {
	literals := make([]string, len(texts))
	for i, text := range texts {
		literals[i] = "'" + strings.ReplaceAll(text, "'", "''") + "'"
	}
	return strings.Join(literals, ", ")
}

func doubt(list, tag string) error {
	if _, err := filter.SQL(list); err == nil || strings.ContainsAny(tag, "=<>") {
		return errs.Invalid("%.64q looks like SQL, and no message has it as its tag; filter by SQL instead", list)
	}
	return errs.Invalid("no message has the tag %.64q; separate tags with commas, and use SQL for anything else, such as TAGS = %.70s", tag, quoted(tag))
}
