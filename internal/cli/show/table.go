package show

import (
	"bufio"
	"cmp"
	"io"
	"strings"
	"text/tabwriter"
)

// Table writes rows in aligned columns. An empty cell shows as a dash.
func Table(w io.Writer, rows [][]string) error {
	buffer := bufio.NewWriter(w)
	columns := tabwriter.NewWriter(buffer, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = cmp.Or(Text(cell), "-")
		}
		if _, err := io.WriteString(columns, strings.Join(cells, "\t")+"\n"); err != nil {
			return err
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

// Tables writes several tables, with a blank line between them. It skips those without rows.
func Tables(w io.Writer, tables ...[][]string) error {
	gap := ""
	for _, rows := range tables {
		if len(rows) == 0 {
			continue
		}
		if _, err := io.WriteString(w, gap); err != nil {
			return err
		}
		if err := Table(w, rows); err != nil {
			return err
		}
		gap = "\n"
	}
	return nil
}

// Rows returns a header and a row for each item, or nothing if there is none.
func Rows[T any](items []T, row func(T) []string, header ...string) [][]string {
	if len(items) == 0 {
		return nil
	}
	rows := [][]string{header}
	for _, item := range items {
		rows = append(rows, row(item))
	}
	return rows
}
