package main

import (
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"
)

func TestASeriesIsItsNameAndItsLabels(t *testing.T) {
	features, err := series(
		prometheus.NewGauge(prometheus.GaugeOpts{Name: "up"}),
		prometheus.NewCounterVec(prometheus.CounterOpts{Name: "sent", Help: `"a", {b}`, ConstLabels: prometheus.Labels{"node": "x, y"}}, []string{"topic", "group"}),
	)
	require.NoError(t, err)
	require.Equal(t, []string{"up{}", "sent{group, node, topic}"}, features)
}
