package admin

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"strconv"
	"time"

	"github.com/pocketmq/mq/internal/operator/show"
)

const (
	pageRows = 25
	// scanBudget is how long a page may look for its rows. Then it shows those that it has, and says so.
	scanBudget = 2 * time.Second
)

// listing is one page of rows, with the links to its neighbours.
type listing[T any] struct {
	Rows []T
	// Range says which rows these are, if their total is known.
	Range                 string
	First, Previous, Next string
	// Here is the link to this page, if its rows were all in memory.
	Here string
	// CutShort reports that the scan ran out of time.
	CutShort bool
}

// skipped returns how many rows come before the page that a parameter asks for.
func (v *request) skipped(param string) int {
	n, _ := strconv.ParseInt(v.params.Get(param), 10, 31)
	return max(0, int(n))
}

func (l *listing[T]) linkNeighbours(v *request, param string, skip int, more bool) {
	if skip > 0 {
		l.Previous = v.here(param, strconv.Itoa(max(0, skip-pageRows)))
	}
	if more {
		l.Next = v.here(param, strconv.Itoa(skip+len(l.Rows)))
	}
}

// pageOfSlice pages rows that are all in memory.
func pageOfSlice[T any](v *request, param string, all []T) listing[T] {
	skip := v.skipped(param)
	if skip >= len(all) {
		skip = max(0, len(all)-1) / pageRows * pageRows
	}
	end := min(skip+pageRows, len(all))
	l := listing[T]{Rows: all[skip:end], Here: v.here()}
	if len(all) > pageRows {
		l.Range = fmt.Sprintf("%s–%s of %s", show.Number(skip+1), show.Number(end), show.Number(len(all)))
	}
	l.linkNeighbours(v, param, skip, end < len(all))
	return l
}

// pageOfScan pages rows that can only be read from their start.
func pageOfScan[T any](v *request, scan func(context.Context) iter.Seq2[T, error]) (listing[T], error) {
	skip, seen := v.skipped("skip"), 0
	l, more, err := collect(v, scan, func(T) bool {
		seen++
		return seen > skip
	})
	if err == nil && skip > 0 && len(l.Rows) == 0 && !l.CutShort { // Its rows have gone, so show the last page.
		v.params.Set("skip", strconv.Itoa(max(0, seen-1)/pageRows*pageRows))
		return pageOfScan(v, scan)
	}
	l.linkNeighbours(v, "skip", skip, more)
	return l, err
}

// collect takes one page of the wanted rows from a scan, within the budget.
func collect[T any](v *request, scan func(context.Context) iter.Seq2[T, error], wanted func(T) bool) (l listing[T], more bool, err error) {
	ctx, cancel := context.WithTimeout(v.ctx, scanBudget)
	defer cancel()
	for row, err := range scan(ctx) {
		switch {
		case errors.Is(err, context.DeadlineExceeded):
			l.CutShort = true
			return l, len(l.Rows) > 0, nil
		case err != nil:
			return l, false, err
		case !wanted(row):
		case len(l.Rows) == pageRows:
			return l, true, nil
		default:
			l.Rows = append(l.Rows, row)
		}
	}
	return l, false, nil
}
