package main

import (
	"fmt"
	"regexp"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/pocketmq/mq/metrics"
)

func metricFeatures() ([]string, error) {
	return series(metrics.NewCollector(nil, nil), metrics.NewClient(nil))
}

// A description gives its parts away only as text.
var (
	description = regexp.MustCompile(`^Desc\{fqName: "(\w+)", .*, constLabels: \{(.*)\}, variableLabels: \{(.*)\}\}$`)
	label       = regexp.MustCompile(`(\w+)(?:="[^"]*")?`)
)

// series puts all of a series' labels on its line, since one more would break queries that match on them.
func series(collectors ...prometheus.Collector) (features []string, err error) {
	descs := make(chan *prometheus.Desc)
	go func() {
		defer close(descs)
		for _, c := range collectors {
			c.Describe(descs)
		}
	}()
	for desc := range descs {
		match := description.FindStringSubmatch(desc.String())
		if match == nil {
			err = fmt.Errorf("cannot find a name and labels in %s", desc)
			continue
		}
		var labels []string
		for _, l := range label.FindAllStringSubmatch(match[2]+","+match[3], -1) {
			labels = append(labels, l[1])
		}
		features = append(features, match[1]+"{"+strings.Join(sorted(labels), ", ")+"}")
	}
	return features, err
}
