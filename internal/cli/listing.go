package cli

import (
	"iter"

	"github.com/spf13/cobra"

	"github.com/pocketmq/mq/internal/cli/show"
)

func addLimitFlag(cmd *cobra.Command, limit *int) {
	*limit = 100
	cmd.Flags().VarP(countFlag(limit), "limit", "n", "the most to show, or 0 for all")
}

// each calls visit for up to limit items, or for all if limit is zero, and reports whether there are more.
func each[T any](items iter.Seq2[T, error], limit int, visit func(T) error) (more bool, err error) {
	n := 0
	for item, err := range items {
		if err != nil {
			return false, err
		}
		n++
		if limit > 0 && n > limit {
			return true, nil
		}
		if err := visit(item); err != nil {
			return false, err
		}
	}
	return false, nil
}

// take collects what each would visit.
func take[T any](items iter.Seq2[T, error], limit int) (taken []T, more bool, err error) {
	more, err = each(items, limit, func(item T) error {
		taken = append(taken, item)
		return nil
	})
	return taken, more, err
}

// stream lists items as they come for scripts, and in a table for people. It keeps only the rows in memory.
func stream[T, View any](a *app, items iter.Seq2[T, error], limit int, view func(T) View, row func(T) []string, none string, header ...string) error {
	rows := [][]string{header}
	more, err := each(items, limit, func(item T) error {
		if a.json {
			return printJSON(a, a.Stdout, view(item))
		}
		rows = append(rows, row(item))
		return nil
	})
	if err == nil && len(rows) > 1 {
		err = show.Table(a.Stdout, rows)
	} else if err == nil && !a.json {
		a.note("%s", none)
	}
	a.noteLimit(more, limit)
	return err
}

func (a *app) noteLimit(more bool, limit int) {
	if more {
		a.note("Only the first %d are shown; --limit 0 shows all.", limit)
	}
}

// where yields the items that are wanted, and any error.
func where[T any](items iter.Seq2[T, error], wanted func(T) bool) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for item, err := range items {
			if (err != nil || wanted(item)) && !yield(item, err) {
				return
			}
		}
	}
}

// chain yields the items of each part in turn.
func chain[Part, T any](parts []Part, items func(Part) iter.Seq2[T, error]) iter.Seq2[T, error] {
	return func(yield func(T, error) bool) {
		for _, part := range parts {
			for item, err := range items(part) {
				if !yield(item, err) {
					return
				}
			}
		}
	}
}
