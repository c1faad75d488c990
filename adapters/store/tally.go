package store

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/indoubt/indoubt/core/job"
)

var talliesTable = table{"tallies", "grp, jobs, tries, moved, name"}

// groupName names a group across queues. That of a queue alone keeps the time of its last progress.
type groupName struct {
	queue string
	job.GroupKey
}

// hash is the group's id. It is derived from the name, so that no writer has to ask for it.
func (g groupName) hash() int64 { return shortHash(encode(nil, groupLayout, &g)) }

func (g groupName) kept() bool { return g.queue != job.NativeQueue }

// laneOf names the jobs that a claim takes from in order of due time.
func laneOf(kept bool, state job.State, target string) int64 {
	return groupName{strconv.FormatBool(kept), job.GroupKey{State: state, Target: target}}.hash()
}

// tally is a group's counts, or a change to them.
type tally struct {
	id, lane           int64
	jobs, tries, moved int64
	// name is encoded. A tally that only takes jobs away has none, but one that counts any does.
	name string
}

const tallyColumns = "grp, jobs, tries, moved, name"

// add adds a row of tallyColumns.
func (t *tally) add(r row) {
	t.jobs += r.int(1)
	t.tries += r.int(2)
	t.moved = max(t.moved, r.int(3))
	t.name = cmp.Or(t.name, r.text(4))
}

// tallies gathers one transaction's changes to the counts.
type tallies struct {
	byID   map[int64]*tally
	byName map[groupName]*tally
}

func (ts *tallies) withID(id int64) *tally {
	if ts.byID == nil {
		ts.byID, ts.byName = map[int64]*tally{}, map[groupName]*tally{}
	}
	t := ts.byID[id]
	if t == nil {
		t = &tally{id: id}
		ts.byID[id] = t
	}
	return t
}

func (ts *tallies) of(name groupName) *tally {
	if t := ts.byName[name]; t != nil {
		return t
	}
	t := ts.withID(name.hash())
	t.name, t.lane = string(encode(nil, groupLayout, new(name))), laneOf(name.kept(), name.State, name.Target)
	ts.byName[name] = t
	return t
}

func (ts *tallies) enter(at place) {
	t := ts.withID(at.group)
	t.jobs++
	t.tries += at.tries
}

func (ts *tallies) leave(from place) {
	t := ts.withID(from.group)
	t.jobs--
	t.tries -= from.tries
}

func (ts *tallies) progress(queue string, now time.Time) {
	ts.of(groupName{queue: queue}).moved = now.UnixMilli()
}

func (t *tally) empty() bool { return t.jobs == 0 && t.tries == 0 && t.moved == 0 }

// save folds each change into those rows of its group that no other transaction holds, or else adds a row.
// So no writer waits for another, and a group has no more rows than it has had writers at once.
func (ts *tallies) save(tx session) error {
	changes := slices.DeleteFunc(slices.Collect(maps.Values(ts.byID)), (*tally).empty)
	slices.SortFunc(changes, func(a, b *tally) int { return cmp.Compare(a.id, b.id) })
	held := make([][]int64, len(changes))
	err := tx.queryEach("SELECT "+tallyColumns+", seq FROM tallies WHERE grp = $1 FOR UPDATE SKIP LOCKED",
		tuplesOf(changes, func(t *tally) tuple { return tuple{t.id} }),
		func(i int, r row) {
			changes[i].add(r)
			held[i] = append(held[i], r.int(5))
		})
	if err != nil {
		return err
	}
	var inserts, updates, deletes []tuple
	for i, t := range changes {
		spare := held[i]
		switch {
		case t.empty():
		case len(spare) == 0:
			inserts = append(inserts, tuple{t.id, t.jobs, t.tries, t.moved, []byte(t.name)})
		default:
			updates = append(updates, tuple{spare[0], t.jobs, t.tries, t.moved, []byte(t.name)})
			spare = spare[1:]
		}
		for _, seq := range spare {
			deletes = append(deletes, tuple{seq})
		}
	}
	if err := change(tx, "UPDATE tallies SET jobs = $2, tries = $3, moved = $4, name = $5 WHERE seq = $1", updates...); err != nil {
		return err
	}
	if err := change(tx, "DELETE FROM tallies WHERE seq = $1", deletes...); err != nil {
		return err
	}
	return tx.insert(talliesTable, inserts)
}

// group is a group that has jobs.
type group struct {
	groupName
	tally
}

// census is the whole store's counts.
type census struct {
	groups       []group // in a stable order
	jobs         int64
	lastProgress map[string]time.Time // by queue
}

func takeCensus(tx session) (census, error) {
	var sums tallies
	if err := tx.query("SELECT "+tallyColumns+" FROM tallies", nil, func(r row) { sums.withID(r.int(0)).add(r) }); err != nil {
		return census{}, err
	}
	c := census{lastProgress: map[string]time.Time{}}
	for _, sum := range sums.byID {
		g := group{tally: *sum}
		if !decode(sum.name, groupLayout, &g.groupName) {
			g.groupName = groupName{job.NativeQueue, job.GroupKey{State: job.Held, Code: CodeUnreadableRecord}}
		}
		if g.moved != 0 {
			c.lastProgress[g.queue] = timeAt(g.moved)
		}
		if g.jobs > 0 {
			c.groups = append(c.groups, g)
			c.jobs += g.jobs
		}
	}
	slices.SortFunc(c.groups, func(a, b group) int {
		return cmp.Or(cmp.Compare(stateRank(a.State), stateRank(b.State)), cmp.Compare(a.name, b.name))
	})
	return c, nil
}

func stateRank(s job.State) int64 { return int64(slices.Index(job.States, s)) }
