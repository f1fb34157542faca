package show

import (
	"bufio"
	"cmp"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"

	"github.com/pocketmq/mq/internal/operator"
)

// Tables writes tables in aligned columns, with a blank line between them. An empty cell shows as a dash, and a table
// without rows is left out.
func Tables(w io.Writer, tables ...[][]string) error {
	buffer, gap := bufio.NewWriter(w), ""
	columns := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	for _, rows := range tables {
		if len(rows) == 0 {
			continue
		}
		fmt.Fprint(columns, gap) // It also ends the columns above. The buffer keeps any error for its Flush.
		gap = "\n"
		for _, row := range rows {
			fmt.Fprintln(columns, strings.Join(operator.Map(row, func(cell string) string { return cmp.Or(Text(cell), "-") }), "\t"))
		}
	}
	return cmp.Or(columns.Flush(), buffer.Flush())
}

// Fields collects the labelled values that describe one thing, as the rows of a table.
type Fields [][]string

// Add appends a value, unless it is empty.
func (f *Fields) Add(label, value string) {
	if value != "" {
		*f = append(*f, []string{label + ":", value})
	}
}

// Rows returns a header and a row for each item, or nothing if there is none.
func Rows[T any](items []T, row func(T) []string, header ...string) [][]string {
	if len(items) == 0 {
		return nil
	}
	return append([][]string{header}, operator.Map(items, row)...)
}
