// The name of each figure, and what it counts. docs/insights.md has the whole rules.

export const OUTCOMES = [
  {
    key: "finished",
    name: "Finished by the bot",
    meaning: "The bot dealt with the last message, and had nothing unfinished.",
  },
  { key: "with_operator", name: "With an operator", meaning: "An operator took over, at any point." },
  {
    key: "abandoned",
    name: "Abandoned",
    meaning: "The customer left in the middle of something, or without an answer.",
  },
  { key: "failed", name: "Failed", meaning: "The last thing that the customer got was an error." },
  { key: "greeting_only", name: "Greeting only", meaning: "The customer sent nothing." },
  { key: "ongoing", name: "Ongoing", meaning: "Not ended, and the customer was active within the last 30 minutes." },
];

export const STEPS = [
  { key: "reached", name: "Reached", meaning: "came to the question" },
  { key: "answered", name: "Answered", meaning: "gave it an answer" },
  { key: "asked_again", name: "Asked again", meaning: "got it again after a message that did not answer it" },
  { key: "corrected", name: "Corrected", meaning: "changed their answer later" },
  { key: "cancelled", name: "Cancelled", meaning: "backed out there" },
  { key: "left", name: "Left", meaning: "had it open when they went silent" },
];

export const TOKENS = [
  { key: "prompt_tokens", name: "Prompt tokens" },
  { key: "completion_tokens", name: "Completion tokens" },
];
