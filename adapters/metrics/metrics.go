// Package metrics exposes queues, targets and verification to Prometheus. A scrape reads
// the snapshot that all viewers share, and so costs the queues nothing.
package metrics

import (
	"context"
	"net/http"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/indoubt/indoubt/core/console"
	"github.com/indoubt/indoubt/core/engine"
	"github.com/indoubt/indoubt/core/port"
	"github.com/indoubt/indoubt/core/reverify"
	"github.com/indoubt/indoubt/core/text"
)

// Metrics holds every instrument of one process.
type Metrics struct {
	console      *console.Console
	registry     *prometheus.Registry
	verification *verification

	mu     sync.Mutex // makes snapshots count in order
	flow   *flow
	levels *levels
}

// New declares the instruments. They are fed by Follow, Hooks and Verified.
func New(c *console.Console, targets port.Targets) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	declare := instruments{promauto.With(prometheus.WrapRegistererWithPrefix("indoubt_", registry))}
	return &Metrics{console: c, registry: registry, verification: newVerification(declare), flow: newFlow(declare, targets), levels: newLevels(declare)}
}

// Hooks counts what this process's engine does.
func (m *Metrics) Hooks() engine.Hooks {
	return engine.Hooks{Attempted: m.flow.attempted, Moved: m.flow.moved}
}

// Verified counts a verification run.
func (m *Metrics) Verified(report reverify.Report, err error) { m.verification.count(&report, err) }

// Follow takes in each new snapshot until ctx ends, so that changes between scrapes are counted.
func (m *Metrics) Follow(ctx context.Context) {
	for range m.console.Updates(ctx) {
		m.refresh()
	}
}

func (m *Metrics) refresh() {
	m.mu.Lock()
	defer m.mu.Unlock()
	snapshot := m.console.Snapshot()
	m.flow.compare(snapshot)
	m.levels.set(snapshot)
}

// ServeHTTP answers a scrape.
func (m *Metrics) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	m.refresh()
	promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// instruments declares each instrument on one line.
type instruments struct{ factory promauto.Factory }

func (i instruments) counters(name, help string, labels ...string) *prometheus.CounterVec {
	return i.factory.NewCounterVec(prometheus.CounterOpts{Name: name, Help: help}, labels)
}

func (i instruments) counter(name, help string) prometheus.Counter {
	return i.counters(name, help).WithLabelValues()
}

func (i instruments) gauges(name, help string, labels ...string) *prometheus.GaugeVec {
	return i.factory.NewGaugeVec(prometheus.GaugeOpts{Name: name, Help: help}, labels)
}

func (i instruments) histograms(name, help string, buckets []float64, labels ...string) *prometheus.HistogramVec {
	return i.factory.NewHistogramVec(prometheus.HistogramOpts{Name: name, Help: help, Buckets: buckets}, labels)
}

const maxLabelValues = 100

// labelValues bounds a label whose values come from someone else's system.
type labelValues map[string]string

func (v labelValues) of(word string) string {
	if _, seen := v[word]; !seen {
		if len(v) == maxLabelValues {
			return "other"
		}
		v[word] = text.Cut(text.Safe(word), 100)
	}
	return v[word]
}
