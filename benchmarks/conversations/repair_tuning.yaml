# The conversations that the prompts for repair were tuned on, model-written and model-labelled. The courier is kept out.
shop:
  - kind: cancellation
    says: {free: ["I want a refund"], order: ["1042"], reason: ["actually cancel that"]}
  - kind: correction
    says: {free: ["I want a refund"], order: ["1042"], reason: ["sorry, I meant 1043", "It is dented"]}
    facts: {order: "1043", reason: It is dented}
    wants: ["Refunded order 1043: It is dented"]
  - kind: side question
    says: {free: ["I want a refund"], order: ["1042"], reason: ["how long does a refund take?", "It leaks"]}
    facts: {order: "1042", reason: It leaks}
    hears: days|know|sure|information
    wants: ["Refunded order 1042: It leaks"]
  - kind: side question
    says: {free: ["return please"], order: ["1043"], reason: ["Too dim"], confirm: ["what's the status of 1044?", "Yes"]}
    facts: {order: "1043", reason: Too dim}
    hears: packed|tomorrow
    wants: ["Refunded order 1043: Too dim"]
  - kind: change of subject
    says: {free: ["I want a refund"], order: ["Leave it. Was 1042 delivered?"]}
    hears: Monday
  - kind: indirect answer
    says: {free: ["I want a refund"], order: ["1042"], reason: ["Why does it smell of burning plastic?"]}
    facts: {order: "1042", reason: It smells of burning}
    wants: ["Refunded order 1042: .*burning.*"]
bistro:
  - kind: correction
    says: {free: ["A table, please"], guests: ["6"], area: ["one dropped out, we're 5", "Bar"]}
    facts: {guests: "5", time: "18:00", area: Bar, name: Berg}
    wants: ["Booked 5 at 18:00, Bar, for Berg"]
  - kind: correction
    says: {free: ["A table, please"], area: ["Bar"], confirm: ["No, outside please"]}
    facts: {guests: "2", time: "18:00", area: Terrace, name: Berg}
    wants: ["Booked 2 at 18:00, Terrace, for Berg"]
  - kind: side question
    says: {free: ["A table, please"], confirm: ["Yes, that's right. Where do I park?"]}
    facts: {guests: "2", time: "18:00", area: Bar, name: Berg}
    hears: Mill Lane
    wants: ["Booked 2 at 18:00, Bar, for Berg"]
  - kind: side question
    says: {free: ["A table, please"], guests: ["what does the steak cost", "2"]}
    facts: {guests: "2", time: "18:00", area: Bar, name: Berg}
    hears: "29"
    wants: ["Booked 2 at 18:00, Bar, for Berg"]
  - kind: indirect answer
    says: {free: ["A table, please"], guests: ["me and three colleagues"], time: ["the last sitting"]}
    facts: {guests: "4", time: "21:00", area: Bar, name: Berg}
    wants: ["Booked 4 at 21:00, Bar, for Berg"]
  - kind: cancellation
    says: {free: ["A voucher, please"], euros: ["I'll think about it and come back another day"]}
  - kind: change of subject
    says: {free: ["A voucher, please"], euros: ["No voucher after all, I'd rather book a table"]}
    facts: {guests: "2", time: "18:00", area: Bar, name: Berg}
    wants: ["Booked 2 at 18:00, Bar, for Berg"]
  - kind: change of subject
    says: {free: ["A voucher, please"], euros: ["Can I book a table first?", "30"]}
    facts: {guests: "2", time: "18:00", area: Bar, name: Berg, euros: "30"}
    wants: ["Booked 2 at 18:00, Bar, for Berg", "Voucher 30 euros"]
