package store

import (
	"sync"

	"github.com/indoubt/indoubt/core/job"
)

const placeColumns = "j.seq, j.version, j.stamp, j.grp, j.tries, j.state"

// place is where a job is stored, and what it counts towards at one version.
type place struct {
	seq, version int64
	// stamp is drawn by the transaction that wrote this version, and is what a write is conditional on.
	// Unlike seq and version, it cannot come round again after the database has been put back to an earlier time.
	stamp        int64
	group, tries int64
	state        job.State
}

func scanPlace(r row) place {
	return place{r.int(0), r.int(1), r.int(2), r.int(3), r.int(4), job.State(r.text(5))}
}

// maxPlaces is well above what one process has in hand at once.
const maxPlaces = 1 << 15

// places remembers where the records that were handed out are, which spares their commit a look-up.
// An entry that is out of date does no harm, since the write checks it.
type places struct {
	sync.Mutex
	byRef map[job.Ref]place
}

func (p *places) remember(moves []move) {
	p.Lock()
	defer p.Unlock()
	if p.byRef == nil || len(p.byRef) > maxPlaces {
		p.byRef = map[job.Ref]place{}
	}
	for _, m := range moves[:min(len(moves), maxPlaces)] {
		p.byRef[m.to.Ref()] = m.from
	}
}

// recall sorts the records into those whose place is known, which it then forgets, and the rest.
func (p *places) recall(records []job.Record) (known []move, unknown []*job.Record) {
	p.Lock()
	defer p.Unlock()
	known = make([]move, 0, len(records))
	for i := range records {
		r := &records[i]
		if at, ok := p.byRef[r.Ref()]; ok && at.version == r.Version {
			known = append(known, move{at, r})
			delete(p.byRef, r.Ref())
		} else {
			unknown = append(unknown, r)
		}
	}
	return known, unknown
}
