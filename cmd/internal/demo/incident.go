package demo

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/indoubt/indoubt/adapters/sandbox/fault"
	"github.com/indoubt/indoubt/adapters/sandbox/stella"
	"github.com/indoubt/indoubt/core/problem"
)

// A scene is a number of jobs that meet the same fault.
type scene struct {
	jobs  int
	match fault.Match
	fault fault.Fault
}

func play(proxy *fault.Proxy, scenes []scene, submit func(n int) error) error {
	for _, s := range scenes {
		rule := proxy.Always(s.match, s.fault)
		err := submit(s.jobs)
		if rule.Clear(); err != nil {
			return err
		}
	}
	return nil
}

var posts = fault.Method(http.MethodPost)

func (d *Demo) playWitness(ctx context.Context) error {
	d.Witness.Pad(40)
	return errors.Join(d.send(ctx, toLocal, 6), play(d.Witness.Proxy, []scene{
		{3, posts, fault.Pass()},
		{4, posts, fault.DropAfter()},
		{2, posts, fault.DropBefore()},
	}, func(n int) error { return d.send(ctx, toWitness, n) }))
}

// newEntries matches submissions to Rekor, and lookups the requests that look for one.
func newEntries(r fault.Request) bool { return posts(r) && r.Path == "/api/v1/log/entries" }

func lookups(r fault.Request) bool { return !newEntries(r) && r.Path != "/api/v1/log" }

func (d *Demo) playRekor(ctx context.Context) error {
	d.workerRekor.Always(lookups, fault.Status(http.StatusServiceUnavailable, "look-ups are unavailable"))
	return play(d.workerRekor, []scene{
		{8, newEntries, fault.Pass()},
		{5, newEntries, fault.After(fault.Status(http.StatusGatewayTimeout, "upstream timed out"))},
		{3, newEntries, fault.Status(http.StatusGatewayTimeout, "upstream timed out")},
		{2, newEntries, fault.Status(http.StatusBadRequest, `{"code":400,"message":"the log is closed for maintenance"}`)},
	}, func(n int) error { return d.send(ctx, toRekor, n) })
}

func (d *Demo) playJournal(ctx context.Context) error {
	err := play(d.Witness.Proxy, []scene{
		{4, posts, fault.Pass()},
		{3, posts, fault.DropAfter()},
		{1, posts, fault.DropBefore()},
		{1, fault.Method(http.MethodGet), fault.DropBefore()}, // its receipt is in the row's evidence folder
	}, func(n int) (err error) {
		for range n {
			err = errors.Join(err, d.submitToJournal(ctx))
		}
		return err
	})
	if err != nil {
		return err
	}
	killed, err := d.journal.Enqueue(d.Witness.Registry.Next(), d.Witness.Policy())
	if err != nil {
		return err
	}
	return d.journal.Claim(killed)
}

func (d *Demo) submitToJournal(ctx context.Context) error {
	id, err := d.journal.Enqueue(d.Witness.Registry.Next(), d.Witness.Policy())
	if err != nil {
		return err
	}
	return d.journal.Submit(ctx, id)
}

func (d *Demo) createTable(ctx context.Context, dsn string) (err error) {
	if d.table, err = stella.Create(ctx, dsn); errors.Is(err, stella.ErrExists) {
		return problem.BadInput("%w", err)
	} else if err != nil {
		return problem.Unreachable("%w", err).Then("check the DSN, or leave --postgres out")
	}
	d.undo = append(d.undo, func() error {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		defer d.table.Close()
		return d.table.Drop(ctx)
	})
	return nil
}

func (d *Demo) stellaWorker() *stella.Worker {
	return &stella.Worker{Table: d.table, URL: d.stellaRekor.URL(), Verifier: d.signer.PEM()}
}

func (d *Demo) playStella(ctx context.Context) error {
	if d.table == nil {
		return nil
	}
	return play(d.stellaRekor, []scene{
		{10, posts, fault.Pass()},
		{12, posts, fault.After(fault.Status(http.StatusGatewayTimeout, ""))},
		{28, posts, fault.Status(http.StatusGatewayTimeout, "")},
	}, func(n int) error {
		err := d.insertRows(ctx, n)
		for taken := n; taken > 0 && err == nil; {
			taken, err = d.stellaWorker().Pass(ctx)
		}
		return err
	})
}

func (d *Demo) insertRows(ctx context.Context, n int) error {
	rows := make([]stella.Row, n)
	for i := range rows {
		d.serial++
		rows[i] = stella.Row{Tenant: tenants[d.serial%len(tenants)], Payload: d.envelope(fmt.Sprint("image-", d.serial))}
	}
	_, err := d.table.Insert(ctx, rows...)
	return err
}
