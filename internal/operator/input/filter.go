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

// unlikelyTag finds what is legal in a tag, but more often belongs to a condition, a pattern or a list.
var unlikelyTag = regexp.MustCompile(`[\s=<>!*]|&&`)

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
			if !unlikelyTag.MatchString(tag) {
				continue
			}
			found, err := anyMatches(ctx, b, topics, "TAGS IN ("+quoted(strings.TrimSpace(term), tag)+")")
			if err != nil {
				return err
			} else if !found {
				return notATag(list, tag)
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

func notATag(list, tag string) error {
	if _, err := filter.SQL(list); err == nil || strings.ContainsAny(tag, "=<>") {
		return errs.Invalid("%.64q looks like SQL, and no message has it as its tag; filter by SQL instead", list)
	}
	return errs.Invalid("no message has the tag %.64q; separate tags with commas, and use SQL for anything else, such as TAGS = %.70s", tag, quoted(tag))
}

var (
	// bareNames is a list of tags to the eye. To SQL, it asks for properties that are true.
	bareNames = regexp.MustCompile(`^(?i)\s*([\pL_][\pL\d_.]*)(\s+or\s+[\pL_][\pL\d_.]*)*\s*$`)
	// tagName finds a name that may be meant as TAGS, in a condition without its strings.
	tagName   = regexp.MustCompile(`(?i)(?:^|[\s(])(tags?)(?:[\s=<>!]|$)`)
	sqlString = regexp.MustCompile(`'[^']*'`)
)

// CheckSQL refuses a condition that would match nothing because it asks for properties where tags are meant, such as
// "paid OR shipped" or "tag = 'paid'". It passes if one of the topics holds a message with such a property. Like that
// of [CheckTags], its error is complete.
func CheckSQL(ctx context.Context, b *mq.Broker, condition string, topics ...string) error {
	if _, err := filter.SQL(condition); err != nil {
		return nil //nolint:nilerr // The broker says what is wrong with it.
	}
	if m := bareNames.FindStringSubmatch(condition); m != nil && Word(m[1]) != "true" && Word(m[1]) != "false" {
		found, err := anyMatches(ctx, b, topics, condition)
		if err != nil || found {
			return err
		}
		return errs.Invalid("%.64q looks like a list of tags, and no message has such a property; filter by tags instead, or write %.64s = TRUE", condition, m[1])
	}
	for _, m := range tagName.FindAllStringSubmatch(sqlString.ReplaceAllString(condition, "''"), -1) {
		if m[1] != "TAGS" {
			return checkTagName(ctx, b, topics, m[1])
		}
	}
	return nil
}

// checkTagName refuses a property's name if messages have tags, and none has that property.
func checkTagName(ctx context.Context, b *mq.Broker, topics []string, name string) error {
	hasProperty, err := anyMatches(ctx, b, topics, name+" IS NOT NULL")
	if err != nil || hasProperty {
		return err
	}
	hasTag, err := anyMatches(ctx, b, topics, "TAGS IS NOT NULL")
	if err != nil || !hasTag {
		return err
	}
	return errs.Invalid("no message has the property %q; for a message's tag, write TAGS", name)
}
