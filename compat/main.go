// Command compat brings the listings of what programs can use up to date. Its tests fail if the code differs from
// them, so that no program is broken by accident. See docs/compatibility.md.
package main

import (
	"errors"
	"flag"
	"fmt"
	"os"
)

// The product's module, and its directory as seen from this one.
const (
	module = "github.com/pocketmq/mq"
	root   = ".."
)

var listings = []listing{
	{"api.txt", apiFeatures},
	{"commands.txt", commandFeatures},
	{"http.txt", httpFeatures},
	{"metrics.txt", metricFeatures},
	{"schema.txt", schemaFeatures},
}

func main() {
	mayBreak := flag.Bool("break", false, "also drop and change lines; docs/compatibility.md says when")
	flag.Parse()
	if flag.NArg() > 0 {
		fmt.Fprintf(os.Stderr, "compat: unexpected argument %q\n", flag.Arg(0))
		os.Exit(2)
	}
	var err error
	for _, l := range listings {
		err = errors.Join(err, l.update(*mayBreak))
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}
