package input

import (
	"context"
	"regexp"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/engine/filter"
	"github.com/pocketmq/mq/internal/errs"
)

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
