package metrics

// Rehearsal is what came of creating a pod's successor as a dry run.
type Rehearsal string

const (
	// RehearsalAdmitted means that the API server would create the pod, and that the webhook saw it.
	RehearsalAdmitted Rehearsal = "Admitted"
	// RehearsalRefused means that an admission rule would keep the pod out.
	RehearsalRefused Rehearsal = "Refused"
	// RehearsalUnanswered means that the pod was admitted without a word from Elbowroom's webhook.
	RehearsalUnanswered Rehearsal = "Unanswered"
	// RehearsalModelled means that the API server gave no pod, and the model stood in for it.
	RehearsalModelled Rehearsal = "Modelled"
)

var rehearsals = counter("rehearsals_total", "Dry runs of a pod's successor, by what came of them.", "result")

// increase() misses the first of a series unless that was there at zero.
func init() {
	for _, result := range []Rehearsal{RehearsalAdmitted, RehearsalRefused, RehearsalUnanswered, RehearsalModelled} {
		rehearsals.WithLabelValues(string(result))
	}
}

// ObserveRehearsal counts a rehearsal.
func ObserveRehearsal(result Rehearsal) { rehearsals.WithLabelValues(string(result)).Inc() }
