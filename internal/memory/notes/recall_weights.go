package notes

// The score of a line is a sum with these weights. They were fitted on half of
// LoCoMo and rounded; docs/performance.md says how to measure a change.
const (
	// Each of these is multiplied by how rare the terms are.
	forTerms     = 0.35 // in the line and the lines around it
	forNote      = 0.6  // its note's BM25
	forName      = 0.15 // in its note's id or an alias
	forWholeName = 0.2  // and more if they spell all of one
	forReply     = 0.3  // in a question on the line before
	forPhrase    = 0.1  // in the order of the question
	forDate      = 3.0  // the nearness of its date

	forCoverage = 1.5 // the share of the question that is in the line itself

	// These are for what sort of line it is.
	forSpeaker     = 3.0 // said by someone whom the question names
	forKey         = 0.5 // "key: value", whose key the question names
	forTellingWhen = 3.0 // it tells a time, and the question asks when
	forTellingTime = 1.2 // it tells a time, and so does the question
	forOpening     = 0.7 // the first line of a note that the question names
	forProperName  = 0.7
	forSayingI     = 0.3
	forSayingYou   = -1.0
	forLength      = 0.2 // times the logarithm of its words
	forAsking      = -0.6
	forHeading     = -1.5
	forCode        = -0.5
	forOnlyLink    = -4.0

	forSupport = 0.5  // for a note's best line, times the logarithm of how many are about as good
	forRepeat  = -0.2 // for each better line of the same note
)

// What a term counts for in these places, where it counts for 1 in the line
// and in the name of its note.
const (
	inHeadingCounts  = 0.8
	inQuestionCounts = 0.3
	byOthersCounts   = 0.3 // said by a speaker whom the question does not name, if it names one
)
