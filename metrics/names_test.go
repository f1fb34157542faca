package metrics_test

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/pocketmq/mq/metrics"
)

// Queries rely on each line of the file. Add lines freely; docs/compatibility.md says when one may change.
func TestSeriesAndLabelsAreAsListed(t *testing.T) {
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		metrics.NewCollector(nil, nil).Describe(descs)
		metrics.NewClient(nil).Describe(descs)
	}()
	// A description shows its parts only as text.
	parts := regexp.MustCompile(`^Desc\{fqName: "(\w+)", .*, constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}$`)
	labelValue := regexp.MustCompile(`="[^"]*"|,`)
	var series []string
	for desc := range descs {
		match := parts.FindStringSubmatch(desc.String())
		require.NotNil(t, match, desc.String())
		labels := strings.Fields(labelValue.ReplaceAllString(match[2]+","+match[3], " "))
		slices.Sort(labels)
		series = append(series, match[1]+"{"+strings.Join(labels, ", ")+"}")
	}
	listed := strings.Split(strings.TrimSpace(string(must(os.ReadFile("testdata/series.txt")))), "\n")
	require.ElementsMatch(t, listed, series)
}
