target: slugs.py::slugify
goal: Turn a title into an ASCII slug, keeping every letter that has a plain ASCII form.
hints: [Keep to the standard library.]
cases:
  - input: Hello, World!
    expected: hello-world
  - input: What’s new in 3.10?
    expected: whats-new-in-3-10
  - name: a dash separates words
    input: London–Paris by train
    expected: london-paris-by-train
  - input: Crème brûlée
    expected: creme-brulee
  - args: [São Paulo à noite]
    kwargs: {separator: _}
    expected: sao_paulo_a_noite
  - name: combining accents
    input: "Re\u0301sume\u0301 tips"
    expected: resume-tips
  - name: ligature and full-width digits
    input: Oﬃce ２０２４
    expected: office-2024
  - input: Große Straße
    expected: grosse-strasse
  - call: slugify("The quick brown fox", max_length=12)
    expected: the-quick
  - name: no words
    input: "?!"
    raises: ValueError
holdout:
  - {input: Dvořák in Plzeň, expected: dvorak-in-plzen}
  - {input: Tiếng Việt—ﬂashcards, expected: tieng-viet-flashcards}
