prompts:
  - id: assistant
    text: |
      system: You are a receptionist who takes messages for a team. You know nothing else. Be brief.
    tools:
      - {type: dialog, dialog: take_message}
      - {type: dialog, dialog: goodbye}
