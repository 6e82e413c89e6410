package words

import (
	_ "embed" // for the lists
	"strings"
	"sync"

	"github.com/blevesearch/snowballstem"
	"github.com/blevesearch/snowballstem/english"
)

// stopWords shape a question but do not say what it is about.
const stopWords = ` a about after again all also am an and any anything are as at be because been before being between both
 but by can considered could d describe did didn do does doesn doing don done during each ever for from had happen
 happened has have having he her here hers herself him himself his how i if in into is isn it its itself just kind
 likely ll m many me mention mentioned might more most much my of on once only or other our ours out over own please
 re s same she should so some something sort such t than that the their them themselves then there these they this those
 through to too type under until up us ve very was we were what when where which while who whom whose why will with
 would you your `

func isStopWord(word string) bool {
	return strings.Contains(stopWords, " "+word+" ") || strings.Contains(stopWords, " "+word+"\n")
}

var (
	//go:embed irregular.txt
	irregularList string
	//go:embed related.txt
	relatedList string
)

// entries yields the lines of a list that are neither empty nor comments.
func entries(list string) func(yield func(string) bool) {
	return func(yield func(string) bool) {
		for line := range strings.Lines(list) {
			if line != "\n" && line[0] != '#' && !yield(line) {
				return
			}
		}
	}
}

// irregular maps each irregular form to all the forms of its word, the base form first.
var irregular = sync.OnceValue(func() map[string][]string {
	all := map[string][]string{}
	for line := range entries(irregularList) {
		forms := strings.Fields(line)
		for _, form := range forms {
			all[form] = forms
		}
	}
	return all
})

// stem returns what the English forms of a folded word have in common.
func stem(word string) string {
	if forms := irregular()[word]; forms != nil {
		word = forms[0]
	}
	env := snowballstem.NewEnv(word)
	english.Stem(env)
	return env.Current()
}

// spellings returns a set of words such that every form of word starts like one of them.
func spellings(word string) []string {
	root := stem(word)
	all := append([]string{word, root}, irregular()[word]...)
	for _, plain := range []string{root, root + "e", strings.TrimSuffix(root, "i") + "y"} {
		if stem(plain) == root {
			all = append(append(all, plain), irregular()[plain]...)
		}
	}
	return all
}

// related returns the words of related.txt that can replace a word with the given stem.
func related(root string) (found []string) {
	for line := range entries(relatedList) {
		alike, kinds, _ := strings.Cut(line, ":")
		for word := range strings.FieldsSeq(alike) {
			if word[0] == root[0] && stem(word) == root {
				found = append(found, strings.Fields(alike+kinds)...)
				break
			}
		}
	}
	return found
}
