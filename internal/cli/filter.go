package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq"
	"github.com/pocketmq/mq/internal/operator/input"
)

// filterFlags selects messages by tag or by properties.
type filterFlags struct{ tags, sql string }

func (f *filterFlags) addTo(cmd *cobra.Command) {
	cmd.Flags().Var(&parsed[string]{into: &f.tags, kind: "string", parse: f.moreTags}, "tags", "only messages with one of these `tags`, such as paid,shipped")
	cmd.Flags().Var(textFlag(&f.sql), "sql", "only messages whose properties meet this `condition`, such as 'amount > 100'")
	cmd.MarkFlagsMutuallyExclusive("tags", "sql")
}

func (f *filterFlags) moreTags(text string) (string, error) {
	switch {
	case strings.TrimSpace(text) == "":
		return "", errors.New("--tags is empty")
	case f.tags == "":
		return text, nil
	}
	return f.tags + " || " + text, nil
}

func (f *filterFlags) isSet() bool { return f.tags != "" || f.sql != "" }

// narrows reports whether the filter can leave a message out.
func (f *filterFlags) narrows() bool { return f.isSet() && strings.TrimSpace(f.tags) != "*" }

func (f *filterFlags) filter() mq.Filter {
	switch {
	case f.sql != "":
		return mq.SQL(f.sql)
	case f.tags != "":
		return mq.Tags(f.tags)
	}
	return mq.Filter{}
}

// check refuses a tag list or a condition that is meant as something else.
func (f *filterFlags) check(ctx context.Context, b *mq.Broker, topics ...string) error {
	if f.tags != "" {
		if err := input.CheckTags(ctx, b, f.tags, topics...); err != nil {
			return fmt.Errorf("--tags: %w", err)
		}
	}
	if f.sql != "" {
		if err := input.CheckSQL(ctx, b, f.sql, topics...); err != nil {
			return fmt.Errorf("--sql: %w", err)
		}
	}
	return nil
}
